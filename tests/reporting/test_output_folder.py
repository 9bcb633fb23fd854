"""An output folder under a second run, a full disk, a user's corrections, an upgrade, and an unexpected failure."""

import json
import resource
import shutil
import signal
from contextlib import contextmanager

import nibabel as nib
import numpy as np
import pytest
import torch

from common import SourceInferer
from common.catalog import run_bundle
from common.data.io import read_volume, write_volume
from common.folders import holding_folder

from ..support import FIRST, ONE_STEP, SECOND, SMALL, mask, report, rows, save, save_itk, scan_path, voxels


@contextmanager
def files_limited_to(size):
    """Writing fails as it does on a full disk: what fits is written, and the rest is an error."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_a_folder_in_use_is_refused_by_inference_and_training(site, segment, tmp_path):
    with holding_folder(tmp_path / "out"):
        with pytest.raises(SystemExit, match="in use by another run"):
            segment(site, "no_adap")
        with pytest.raises(SystemExit, match="in use by another run"):
            run_bundle("no_adap", "train", dataset_dir=site, output_dir=tmp_path / "out", epochs=1, **SMALL)
    assert mask(segment(site, "no_adap")).any()


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("lacking", [1, 5, 3000])
def test_a_file_that_does_not_quite_fit_is_an_error_and_leaves_nothing(suffix, lacking, tmp_path):
    noise = np.random.default_rng(0).integers(0, 4, (1, 40, 40, 40), np.uint8)
    write_volume(tmp_path / "whole" / f"mask{suffix}", noise, np.eye(4))
    size = max(path.stat().st_size for path in tmp_path.glob("whole/*"))
    with files_limited_to(size - lacking), pytest.raises(OSError, match="too large"):
        write_volume(tmp_path / "cut" / f"mask{suffix}", noise, np.eye(4))
    assert names(tmp_path / "cut") == []


def test_training_on_a_full_disk_ends_in_one_line_and_can_be_repeated(site, tmp_path):
    settings = {"dataset_dir": site, "output_dir": tmp_path / "run", **SMALL, **ONE_STEP}
    with files_limited_to(50_000), pytest.raises(SystemExit, match="too large"):
        run_bundle("no_adap", "train", **settings)
    run_bundle("no_adap", "train", **settings)
    assert names(tmp_path / "run") == ["model.pt"]


def test_a_cut_mask_and_leftovers_are_made_good(site, segment):
    out = segment(site, "no_adap")
    before, path = names(out), out / FIRST / f"{FIRST}_seg.nii.gz"
    whole = path.read_bytes()
    path.write_bytes(whole[:-300])
    for folder in (out, out / SECOND):
        (folder / ".partial-x").mkdir()
        (folder / ".partial-x/half").touch()
    segment(site, "no_adap")
    assert (names(out), path.read_bytes()) == (before, whole)


def test_overwrite_leaves_no_file_of_a_result_in_another_format(site, segment, tmp_path):
    out = segment(save_itk(tmp_path / "a/p.mhd", nib.load(scan_path(site))), "no_adap", save_probabilities=True)
    (out / "p/my notes.txt").touch()
    segment(shutil.copy(scan_path(site, SECOND), tmp_path / "p.nii.gz"), "no_adap", overwrite=True, html=False)
    assert names(out) == ["p", "p/my notes.txt", "p/p_report.json", "p/p_seg.nii.gz", "summary.csv"]


def test_a_corrected_mask_is_kept_measured_and_never_scored(site, segment):
    out = segment(site, "no_adap", labels_dir=site)
    own, ours, truth = report(out), mask(out), voxels(scan_path(site, kind="labels"))
    save(out / FIRST / f"{FIRST}_seg.nii.gz", truth)
    save(out / SECOND / f"{SECOND}_seg.nii.gz", mask(out, SECOND).astype(np.float32))  # only saved again
    segment(site, "no_adap", labels_dir=site)
    assert [(row["status"], bool(row["quality"])) for row in rows(out / "summary.csv")] == [
        ("edited", False),
        ("skipped", True),
    ]
    assert report(out)["volumes_ml"]["synthetic wall"] == pytest.approx(0.032 * (truth == 1).sum())
    assert [(row["dice"], row["note"]) for row in rows(out / "metrics.csv")[:3]] == [("", "edited")] * 3
    assert rows(out / "metrics_summary.csv")[-1]["left_out"].split("; ")[0] == "3 edited"
    assert "was edited after" in (out / "index.html").read_text("utf-8")

    save(out / FIRST / f"{FIRST}_seg.nii.gz", ours)
    assert report(segment(site, "no_adap")) == own, "the correction was undone"
    save(out / FIRST / f"{FIRST}_seg.nii.gz", truth)
    segment(site, "no_adap", overwrite=True)
    assert np.array_equal(mask(out), ours)
    assert [np.array_equal(read_volume(path).voxels[0], truth) for path in out.glob("corrected_masks/*/*")] == [True]


@pytest.mark.parametrize("resumed", [False, True])
def test_overwrite_keeps_a_mask_that_it_cannot_read(resumed, site, segment):
    out = segment(scan_path(site), "no_adap")
    (out / FIRST / f"{FIRST}_seg.nii.gz").write_bytes(work := b"saved by a viewer in a form of its own")
    if resumed:
        segment(scan_path(site), "no_adap")
    segment(scan_path(site), "no_adap", overwrite=True)
    assert [path.read_bytes() for path in out.glob("corrected_masks/*/*")] == [work]


@pytest.mark.parametrize("change", [{"versions": {"tta-bundles": "0.1.0"}}, {"code_sha256": "0"}])
def test_another_versions_result_is_not_passed_off_as_this_ones(change, site, segment):
    out = segment(site, "no_adap")
    (out / FIRST / f"{FIRST}_report.json").write_text(json.dumps(report(out) | change))
    with pytest.raises(SystemExit, match=r"version.*--overwrite"):
        segment(site, "no_adap")


@pytest.mark.parametrize("allocate", [lambda: torch.empty(2**60, dtype=torch.uint8), lambda: np.empty(2**60, np.uint8)])
@pytest.mark.parametrize("place", ["common.SourceInferer.segment", "common.data.nifti.read", "torch.load"])
def test_running_out_of_memory_is_called_that(allocate, place, site, segment, monkeypatch):
    monkeypatch.setattr(place, lambda *args, **kwargs: allocate())
    with pytest.raises(SystemExit, match="ran out of memory"):
        segment(site, "no_adap")


def test_an_unexpected_failure_keeps_its_traceback_in_a_log(site, segment, tmp_path, monkeypatch):
    def faulty_method(self, case):
        return 1 / 0

    monkeypatch.setattr(SourceInferer, "segment", faulty_method)
    with pytest.raises(SystemExit, match=r"ZeroDivisionError.*errors\.log"):
        segment(site, "no_adap")
    assert (tmp_path / "out/errors.log").read_text().count("in faulty_method") == 2
