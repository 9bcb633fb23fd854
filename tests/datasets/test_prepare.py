import json

import numpy as np
import pytest

from common import InputError
from common.cli.datasets.command import prepare

from ..support import save, voxels
from . import trees


def names(folder, cohort):
    images, labels = (
        sorted(p.name.split(".")[0] for p in folder.glob(f"{cohort}/{kind}/*")) for kind in ("images", "labels")
    )
    assert images == labels
    return images


def blocks(folder, cohort, name, count):
    """What became of the phantom's first blocks."""
    return voxels(folder / cohort / "labels" / f"{name}.nii.gz")[3 : 3 + 3 * count : 3, 8, 16].tolist()


def test_mmwhs(tmp_path):
    source, out = trees.mmwhs(tmp_path / "raw"), tmp_path / "out"
    (source / "ct_train" / "._ct_train_1001_image.nii.gz").write_text("resource fork")
    prepare("MMWHS", source, out)
    assert (names(out, "ct_test"), names(out, "mr_test"), len(names(out, "mr_train"))) == (["ct_1003"], ["mr_1007"], 5)
    assert blocks(out, "mr_train", "mr_1010", 7) == blocks(out, "ct_test", "ct_1003", 7) == [1, 2, 3, 4, 0, 0, 0]
    assert (out / "ct_test/images/ct_1003.nii.gz").read_bytes() == (
        source / "ct_train/ct_train_1003_image.nii.gz"
    ).read_bytes()
    assert json.loads((out / "dataset.json").read_text())["labels"]["2"] == "left atrium"


def test_dous_test_volumes_in_both_forms(tmp_path):
    source, out = tmp_path / "raw", tmp_path / "out"
    trees.write(source / "image_ct_1003.nii.gz", source / "gth_ct_1003.nii.gz", [1, 2, 3, 4, 5])
    image, label = trees.phantom([1, 2, 3, 4, 5], 0)
    np.savez(source / "mr_1019.npz", image, label.astype(float))
    prepare("mmwhs_dou", source, out)
    assert blocks(out, "ct_test", "ct_1003", 5) == blocks(out, "mr_test", "mr_1019", 5) == [1, 2, 3, 4, 0]
    assert np.array_equal(voxels(out / "mr_test/images/mr_1019.nii.gz"), image)
    (source / "mr_1019.npz").rename(source / "1019.npz")
    with pytest.raises(InputError, match="CT or MR"):
        prepare("mmwhs_dou", source, tmp_path / "again")


def test_prostate(tmp_path):
    prepare("prostate", trees.prostate(tmp_path / "raw"), out := tmp_path / "out")
    assert (names(out, "runmc_test"), names(out, "runmc_train")) == (["runmc_case02"], ["runmc_case01", "runmc_case03"])
    assert len(names(out, "bmc_train")) == len(names(out, "hk_test")) == 3
    assert blocks(out, "bmc_train", "bmc_case01", 2) == [1, 1]


def test_brats_2018_has_one_split_for_all_sequences(tmp_path):
    prepare("brats", trees.brats(tmp_path / "raw"), out := tmp_path / "out")
    (test,) = names(out, "t2_test")
    assert all(names(out, f"{sequence}_test") == [test] for sequence in ("t1", "t1ce", "flair"))
    assert test not in names(out, "flair_train")
    assert blocks(out, "t1ce_test", test, 3) == [1, 1, 1]


def test_brats_2024_keeps_a_patient_together_and_the_cavity_out(tmp_path):
    for name in (f"BraTS-GLI-0000{patient}-10{visit}" for patient in range(3) for visit in range(2)):
        for sequence in ("t1n", "t1c", "t2w", "t2f"):
            trees.write(*(tmp_path / "raw" / name / f"{name}-{end}.nii" for end in (sequence, "seg")), [1, 2, 3, 4])
    prepare("brats", tmp_path / "raw", out := tmp_path / "out")
    first, second = names(out, "flair_test")
    assert first[:-1] == second[:-1]
    assert blocks(out, "flair_test", first, 4) == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda label: label.unlink(), "has no 'case03_segmentation"),
        (lambda label: save(label, np.full((32, 16, 32), 7, np.uint8)), "label value 7"),
        (lambda label: save(label, np.ones((8, 8, 8), np.uint8)), "and its scan"),
        (lambda label: label.write_bytes(b""), "not a readable scan"),
    ],
)
def test_a_bad_case_is_named_and_nothing_is_left_half_done(spoil, message, tmp_path):
    spoil(trees.prostate(tmp_path / "raw") / "RUNMC" / "Case03_segmentation.nii.gz")
    with pytest.raises(InputError, match=message):
        prepare("prostate", tmp_path / "raw", tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_the_wrong_folders_are_refused(tmp_path):
    source = trees.prostate(tmp_path / "raw")
    with pytest.raises(InputError, match="holds no file like"):
        prepare("brats", source, tmp_path / "out")
    with pytest.raises(InputError, match="not empty"):
        prepare("prostate", source, tmp_path)
