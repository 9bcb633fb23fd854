import shutil

import numpy as np
import pytest

from ..support import FIRST, SECOND, mask, rows, save, scan_path, voxels


@pytest.fixture
def scans(site, tmp_path):
    return shutil.copytree(site / "images", tmp_path / "scans")


def statuses(out):
    return {row["subject"]: row["status"] for row in rows(out / "summary.csv")}


def test_the_same_command_does_only_what_is_missing_and_keeps_corrected_masks(segment, scans):
    out = segment(scans, "no_adap")
    expected, corrected = mask(out, SECOND), np.ones((64, 64, 12), np.uint8)
    save(out / FIRST / f"{FIRST}_seg.nii.gz", corrected)
    (out / SECOND / f"{SECOND}_seg.nii.gz").unlink()
    segment(scans, "no_adap")
    assert statuses(out) == {FIRST: "edited", SECOND: "done"}
    assert np.array_equal(mask(out, SECOND), expected)
    segment(scans, "no_adap", save_probabilities=True)
    assert (out / FIRST / f"{FIRST}_prob.nii.gz").exists()
    assert np.array_equal(mask(out), corrected)


@pytest.mark.parametrize("change", ["method", "settings", "seed", "input", "checkpoint"])
def test_other_results_are_replaced_only_with_overwrite(change, segment, scans, site):
    out = segment(scans, "no_adap", save_probabilities=True)
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    changes = {"method": {"bundle": "tent"}, "settings": {"profile": "paper"}, "seed": {"seed": 1}}
    settings = {"bundle": "no_adap"} | (changes | {"input": {}, "checkpoint": {"checkpoint": None}})[change]
    if change == "input":
        save(scans / f"{SECOND}.nii.gz", voxels(scan_path(site)))
    for overwrite in (False, "false"):
        with pytest.raises(SystemExit, match=f"differs in {change}.*--overwrite"):
            segment(scans, overwrite=overwrite, **settings)
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before
    segment(scans, overwrite="true", **settings)
    assert set(statuses(out).values()) == {"done"}
    assert not list(out.rglob("*_prob*")), "probabilities of the old run are left beside the new mask"


@pytest.mark.parametrize("name", ["summary.csv", "metrics.csv", f"{FIRST}/{FIRST}_seg.nii.gz"])
def test_a_users_own_file_is_not_replaced(name, segment, site, tmp_path):
    (path := tmp_path / "out" / name).parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(SystemExit, match=path.name):
        segment(site, "no_adap", labels_dir=site)
    assert path.read_text() == "mine"


def test_tables_keep_the_subjects_of_earlier_runs(segment, site):
    for name in (FIRST, SECOND):
        out = segment(scan_path(site, name), "no_adap", labels_dir=scan_path(site, name, "labels"))
    assert statuses(out) == {FIRST: "done", SECOND: "done"}
    assert rows(out / "metrics_summary.csv")[-1]["rows"] == "6"
    segment(scan_path(site), "tent", overwrite=True)
    assert {row["subject"] for row in rows(out / "metrics.csv")} == {SECOND}


@pytest.mark.parametrize("folders", [("scans", "scans"), ("scans/old", "scans/new", "scans/new")])
def test_results_inside_the_input_are_not_read_as_scans(folders, segment, scans):
    for folder in folders:
        out = segment(scans, "no_adap", out=folder)
    assert statuses(out) == {FIRST: "skipped", SECOND: "skipped"}
