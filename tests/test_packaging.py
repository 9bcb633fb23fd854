import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from common.catalog import METHODS

ROOT = Path(__file__).parents[1]


def test_the_demo_runs_from_the_wheel_alone_and_adaptation_helps(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "demo", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = wheel.namelist()
    assert [name for name in names if name.endswith(".pt")] == ["common/pretrained/prostate.pt"]
    assert {str(path.relative_to(ROOT)) for path in ROOT.glob("common/**/*.py")} <= set(names)
    assert {f"common/{path.relative_to(ROOT)}" for path in ROOT.glob("bundles/**/*") if path.is_file()} <= set(names)

    # `python -m` looks in the working folder first, so this is the wheel's copy.
    command = [sys.executable, "-m", "common", "demo", "--output_dir", tmp_path / "demo"]
    printed = subprocess.run(command, cwd=tmp_path / "site", check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "SYNTHETIC" in printed
    table = [line.split() for line in printed.splitlines() if line.startswith(METHODS)]
    dice = {(method, scanner): float(value) for method, scanner, value in table}
    assert dice.keys() == {("no_adap", "source"), *((method, "new") for method in METHODS)}
    assert dice["no_adap", "new"] < dice["no_adap", "source"] - 20
    assert dice["ttas_rc", "new"] > dice["no_adap", "new"] + 15
