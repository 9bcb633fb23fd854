"""A path is the user's own text, whatever fire or MONAI would make of it."""

import runpy
import shutil
import sys

import pytest

from common.__main__ import main
from common.catalog import BUNDLES

from .support import FIRST, mask, report, scan_path

NAMES = ["site#2", "2024_02", "1e3", "a,b", "@site", "$site", "a::b", "[x]", "True", "007", "~x", "1.10"]


@pytest.fixture
def command(tmp_path, monkeypatch):
    """In this process, but through fire, as the real one is."""
    monkeypatch.chdir(tmp_path)

    def run(config, *arguments):
        monkeypatch.setattr(sys, "argv", ["", "run", "--config_file", str(BUNDLES / config), *arguments])
        runpy.run_module("monai.bundle", run_name="__main__")

    return run


@pytest.mark.parametrize("name", NAMES)
def test_every_path_setting_of_a_bundle(name, command, site, checkpoint, tmp_path):
    for folder in (name, "site"):
        (tmp_path / folder).mkdir()
    shutil.copy(scan_path(site), tmp_path / name)
    shutil.copy(scan_path(site), tmp_path / "site/other_patient.nii.gz")
    shutil.copy(checkpoint, tmp_path / f"{name}0")
    shutil.copytree(site / "labels", tmp_path / f"{name}1")
    (tmp_path / f"{name}2").write_text(f"subject,class,first_slice,last_slice\n{FIRST},1,2,5")
    (tmp_path / f"{name}3").write_text('{"1": 123}')
    paths = ["--dataset_dir", name, f"--checkpoint={name}0", "--labels-dir", f"{name}1", "--tags", f"{name}2"]
    command("ttas_r/configs/inference.yaml", *paths, "--priors", f"{name}3", "--output_dir", f"{name}4", "--steps", "1")
    found = report(tmp_path / f"{name}4")
    assert (found["tags"]["synthetic wall"]["source"], found["priors"]["synthetic wall"]["area_mm2"]) == ("csv", 123)
    assert mask(tmp_path / f"{name}4").any()


def test_training_and_values_that_are_no_paths(command, site, checkpoint, tmp_path):
    shutil.copytree(site, tmp_path / "a#1")
    command(
        "no_adap/configs/train.yaml",
        "--dataset_dir",
        "a#1",
        "--output_dir",
        "2024_02",
        "--epochs",
        "1",
        "--max_grid",
        "32",
    )
    (tmp_path / "labels").mkdir()
    settings = ["--checkpoint", "2024_02", "--tags", "labels", "--priors", "{1: 200}", "--steps", "1"]
    command(
        "ttas_r/configs/inference.yaml", "--dataset_dir", "'a#1'", "--labels_dir", "a#1", "--output_dir", "o", *settings
    )
    assert report(tmp_path / "o")["tags"]["synthetic wall"]["source"] == "labels"


@pytest.mark.parametrize("name", NAMES[:5])
def test_the_paths_of_tta_bundles(name, site, checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(site, name)
    shutil.copy(checkpoint, f"{name}0")
    for arguments, result in [
        (["priors", f"{name}0", name, "--output", f"{name}1"], f"{name}1"),
        (["export", "tent", f"{name}2", "--checkpoint", f"{name}0"], f"{name}2/tent/models/model.pt"),
        (
            [
                "compare",
                "--dataset_dir",
                name,
                "--output_dir",
                f"{name}3",
                "--checkpoint",
                f"{name}0",
                "--methods",
                "no_adap",
            ],
            f"{name}3/results.csv",
        ),
    ]:
        monkeypatch.setattr(sys, "argv", ["tta-bundles", *arguments])
        main()
        assert (tmp_path / result).is_file()
