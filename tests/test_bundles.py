"""The bundles, end to end."""

import json
import re
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from monai.bundle import verify_metadata

from common import __version__
from common.catalog import BUNDLES, METHODS
from common.files import sha256

from .support import FIRST, dice, mask, report, rows, scan_path, voxels


def command_line(bundle, cwd, *arguments):
    config = BUNDLES / bundle / "configs" / "inference.yaml"
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", config, *arguments]
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")


def test_the_real_command_line_runs_from_any_folder_with_the_shipped_model(site, tmp_path):
    result = command_line("ttas_rc", tmp_path, "--dataset_dir", scan_path(site), "--output_dir", "out", "--steps", "2")
    assert result.returncode == 0, result.stdout
    assert mask(tmp_path / "out").shape == voxels(scan_path(site)).shape
    assert report(tmp_path / "out")["method"] == "ttas_rc"


def test_a_mistyped_option_ends_the_real_command_line_with_one_plain_line(site, tmp_path):
    result = command_line("tent", tmp_path, "--dataset_dir", site, "--ouput_dir", "out")
    assert result.returncode != 0
    assert "Traceback" not in result.stdout
    assert "no setting 'ouput_dir'. Did you mean 'output_dir'?" in result.stdout.splitlines()[-1]


@pytest.mark.parametrize("bundle", METHODS)
def test_a_bundle_is_complete(bundle):
    folder = BUNDLES / bundle
    assert (folder / "LICENSE").read_bytes() == (BUNDLES.parent / "LICENSE").read_bytes()
    assert (folder / "configs" / "logging.conf").read_bytes() == (BUNDLES / "auto/configs/logging.conf").read_bytes()
    assert bundle in (folder / "docs" / "README.md").read_text("utf-8")
    assert all(path.read_bytes().isascii() for path in folder.glob("configs/*")), "MONAI reads in the locale's encoding"
    metadata = json.loads((folder / "configs" / "metadata.json").read_text())
    assert metadata["version"] == __version__
    assert __version__ in metadata["changelog"]


@pytest.mark.parametrize("bundle", METHODS)
def test_metadata_follows_monais_schema(bundle, schema):
    verify_metadata(meta_file=str(BUNDLES / bundle / "configs" / "metadata.json"), filepath=schema)


def test_the_check_of_metadata_can_fail(schema, tmp_path):
    metadata = json.loads((BUNDLES / "auto" / "configs" / "metadata.json").read_text())
    del metadata["network_data_format"]["outputs"]["pred"]["num_channels"]
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="'num_channels' is a required"):
        verify_metadata(meta_file=str(tmp_path / "metadata.json"), filepath=schema)


def test_the_shared_block_is_the_same_in_every_bundle():
    texts = [(BUNDLES / bundle / "configs" / "inference.yaml").read_text() for bundle in METHODS]
    assert len({text.split("# From here on, every bundle is the same.")[1] for text in texts}) == 1


@pytest.mark.parametrize("bundle", ["tent", "ttas_r", "ttas_rc", "ttas_rd"])
def test_adaptation_repairs_the_shift(bundle, segment, site):
    truth = voxels(scan_path(site, kind="labels"))
    before, after = (dice(mask(segment(scan_path(site), name, name)), truth) for name in ("no_adap", bundle))
    assert after > max(before + 0.1, 0.7)


def test_the_outputs(segment, site, checkpoint):
    out = segment(site, labels_dir=site / "labels", save_probabilities="true", steps="1e1")
    probabilities = voxels(out / FIRST / f"{FIRST}_prob.nii.gz")
    assert mask(out).dtype == np.uint8
    assert np.array_equal(probabilities.argmax(3), mask(out))
    np.testing.assert_allclose(probabilities.sum(3), 1, atol=1e-5)
    result = report(out)
    assert (result["steps"], len(result["trace"]["centroid"])) == (10, 10)
    assert all(warning.startswith("Check this mask") for warning in result["warnings"])
    assert (result["input_sha256"], result["checkpoint_sha256"]) == (sha256(scan_path(site)), sha256(checkpoint))
    scores = [float(row["dice"]) for row in rows(out / "metrics.csv") if row["subject"] == FIRST]
    assert np.mean(scores) == pytest.approx(dice(mask(out), voxels(scan_path(site, kind="labels"))), abs=1e-5)


def test_with_default_tags_neither_labels_nor_other_subjects_change_a_mask(segment, site):
    alone = segment(scan_path(site, "synthetic_01"), out="alone")
    assert np.array_equal(mask(segment(site, labels_dir=site), "synthetic_01"), mask(alone, "synthetic_01"))


def test_csv_tags_count_the_files_own_slices_and_equal_those_from_labels(segment, site, tmp_path):
    for kind in ("images", "labels"):  # slices first and reversed, and the structures off centre
        scan = nib.load(scan_path(site, kind=kind)).slicer[:, :, 2:].as_reoriented([[1, 1], [2, 1], [0, -1]])
        (tmp_path / kind).mkdir()
        nib.save(scan, scan_path(tmp_path, kind=kind))
    truth = voxels(scan_path(tmp_path, kind="labels"))
    spans = {code: np.flatnonzero((truth == code).any((1, 2)))[[0, -1]].tolist() for code in (1, 2, 3)}
    lines = [f"{FIRST},{code},{first},{last}" for code, (first, last) in spans.items()]
    (tmp_path / "tags.csv").write_text("\n".join(["subject,class,first_slice,last_slice", *lines]))
    typed = segment(tmp_path, tags=tmp_path / "tags.csv", out="typed")
    read = segment(tmp_path, tags="labels", labels_dir=tmp_path, out="read")
    assert np.array_equal(mask(typed), mask(read))
    assert report(typed)["tags"]["synthetic wall"] == {"source": "csv", "slices": [spans[1]]}
    assert report(read)["tags"]["synthetic wall"]["source"] == rows(read / "summary.csv")[0]["tags"] == "labels"


def test_a_class_tagged_absent_shrinks_and_one_without_a_row_is_estimated(segment, site, tmp_path):
    (tmp_path / "tags.csv").write_text(f"subject,class,first_slice,last_slice\n{FIRST},3,,")
    out = segment(scan_path(site), tags=tmp_path / "tags.csv")
    assert [tags["source"] for tags in report(out)["tags"].values()] == ["estimated", "estimated", "csv"]
    assert (mask(out) == 3).sum() < 0.5 * (voxels(scan_path(site, kind="labels")) == 3).sum()


def test_a_hash_sign_in_a_path_survives_monais_parser(segment, site, tmp_path):
    assert mask(segment(shutil.copytree(site, tmp_path / "site #2"), "no_adap", out="run#1")).any()


def test_a_slice_out_of_range_is_an_error(segment, site, tmp_path):
    (tmp_path / "tags.csv").write_text(f"subject,class,first_slice,last_slice\n{FIRST},1,3,12")
    with pytest.raises(SystemExit, match=r"slice 12.*0 to 11"):
        segment(scan_path(site), tags=tmp_path / "tags.csv")


def test_a_prior_in_mm2_steers_its_class(segment, site):
    small, large = (
        segment(scan_path(site), "ttas_r", f"{mm2}", priors={"Synthetic Cavity": mm2}) for mm2 in (100, 2500)
    )
    assert (mask(small) == 2).sum() < (mask(large) == 2).sum()
    assert report(small)["priors"]["synthetic cavity"] == {"area_mm2": 100, "source": "user"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset_dir": None}, "dataset_dir is not set"),
        ({"dataset_dir": "nowhere"}, "'nowhere' does not exist"),
        ({"dataset_dir": BUNDLES}, "holds no"),
        ({"output_dir": None}, "output_dir is not set"),
        ({"output_dir": __file__}, "is a file"),
        ({"checkpoint": __file__}, "not a model.pt"),
        ({"profile": "papre"}, "Did you mean 'paper'"),
        ({"tags": "labels"}, "labels_dir is not set"),
        ({"tags": "lables"}, "tags must be"),
        ({"priors": {"liver": 10}}, "no class 'liver'"),
        ({"priors": {1: 1e6}}, "a whole slice has"),
        ({"priors": {1: -5}}, "must be a number"),
        ({"priors": 500}, "must map classes"),
        ({"steps": 2.5}, "whole number"),
        ({"save_probabilities": "perhaps"}, "must be one of"),
        ({"device": "cuda:99"}, "GPUs"),
        ({"inferer#stpes": 3}, "argument 'stpes'"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_written(settings, message, segment, site, tmp_path):
    with pytest.raises(SystemExit, match=re.escape(message)):
        segment(**{"dataset_dir": site} | settings)
    assert not (tmp_path / "out").exists()
