import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from common.catalog import METHODS

from .support import rows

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
    sources = [path for path in ROOT.glob("common/**/*.*") if path.suffix != ".pyc"]
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(names)
    assert {f"common/{path.relative_to(ROOT)}" for path in ROOT.glob("bundles/**/*") if path.is_file()} <= set(names)

    # `python -m` looks in the working folder first, so this is the wheel's copy.
    command = [sys.executable, "-m", "common", "demo", "--output_dir", tmp_path / "demo"]
    printed = subprocess.run(
        command, cwd=tmp_path / "site", check=True, stdout=subprocess.PIPE, encoding="utf-8"
    ).stdout
    assert "SYNTHETIC" in printed
    dice = {row["method"]: float(row["dice"]) for row in rows(tmp_path / "demo/results.csv") if row["class"] == "mean"}
    assert dice.keys() == {"NoAdap", *METHODS[1:], "auto, for the site", "Oracle"}
    assert dice["NoAdap"] + 15 < min(dice["ttas_rc"], dice["auto"]) < dice["Oracle"]
    assert printed.splitlines()[-1].endswith("index.html")
