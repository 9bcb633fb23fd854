import re
import shutil
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

from common.catalog import METHODS
from common.cli.comparison import command
from common.cli.comparison.experiment import read_experiment
from common.cli.demo import demo

from .support import ONE_STEP, QUICK_SITE, dice, mask, rows, scan_path, voxels

ROOT = Path(__file__).parents[1]


def test_the_wheel_of_a_git_url_is_whole_and_runs_the_readmes_first_example(nnunet_folder, site, tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "build", "demo", "*.egg-info")
    )
    shutil.copy(ROOT / ".gitignore", source)
    for step in "init -q", "add .", "-c user.name=test -c user.email= commit -qm copy":
        subprocess.run(["git", *step.split()], check=True, cwd=source)
    build = "-m pip wheel --quiet --no-deps --no-index --no-build-isolation --no-cache-dir --wheel-dir"
    subprocess.run([sys.executable, *build.split(), tmp_path, f"git+{source.as_uri()}"], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = wheel.namelist()
    assert [name for name in names if name.endswith(".pt")] == ["common/pretrained/prostate.pt"]
    sources = [path for path in ROOT.glob("common/**/*.*") if path.suffix != ".pyc"]
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(names)
    assert {f"common/{path.relative_to(ROOT)}" for path in ROOT.glob("bundles/**/*") if path.is_file()} <= set(names)

    # `python -m` looks in the working folder first, so this is the wheel's copy.
    run = partial(subprocess.run, check=True, cwd=tmp_path / "site")
    run([sys.executable, "-m", "common", "export", "auto", "--output_dir", tmp_path / "bundles"])
    first = re.search(r"^python (-m monai.bundle run.+?out)$", (ROOT / "README.md").read_text("utf-8"), re.M | re.S)[1]
    (tmp_path / "NNUNET_FOLDER").symlink_to(nnunet_folder)
    (tmp_path / "SITE_B").symlink_to(site)
    run([sys.executable, *first.replace("\\", "").split()], cwd=tmp_path)
    assert dice(mask(tmp_path / "out"), voxels(scan_path(site, kind="labels"))) > 0.5


def test_the_demo_runs_every_method_and_adaptation_helps(tmp_path, monkeypatch, capsys):
    """Only the source model and the Oracle are trained in full."""
    plan = read_experiment("demo")
    for name in plan.models.keys() - {"source", "oracle"}:
        plan.models[name] |= QUICK_SITE if name == "site" else ONE_STEP
    plan.tables[0].rows["ttdae"] |= {"steps": 2}
    monkeypatch.setattr(command, "read_experiment", {"demo": plan}.get)
    demo(tmp_path)
    printed = capsys.readouterr().out
    assert "SYNTHETIC" in printed
    scores = {row["method"]: float(row["dice"]) for row in rows(tmp_path / "results.csv") if row["class"] == "mean"}
    assert scores.keys() == {"NoAdap", *METHODS[1:], "auto, for the site", "Oracle"}
    assert scores["NoAdap"] + 15 < min(scores["ttas_rc"], scores["auto"]) < scores["Oracle"]
    assert printed.splitlines()[-1].endswith("index.html")
