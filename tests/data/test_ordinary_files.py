"""Files as they really arrive, through a whole adapting bundle."""

import shutil

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from ..support import FIRST, dice, mask, report, rows, save, scan_path, voxels

AFFINE = np.diag([2.0, 2, 8, 1])


@pytest.fixture
def path(tmp_path):
    return tmp_path / f"{FIRST}.nii.gz"


def with_outliers(image):
    image = image.astype(np.float32)
    image[0, 0, :2] = 1e9, -1e9
    return image


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x[..., None],
        lambda x: x / x.max(),
        lambda x: (x * 10.0).astype(np.uint16),
        lambda x: (x / x.max() * 255).round().astype(np.uint8),
        with_outliers,
    ],
    ids=["fourth axis", "float64 in 0-1", "uint16", "uint8", "outliers"],
)
def test_type_and_scale_do_not_matter(change, image, path, segment, clean):
    assert dice(mask(segment(save(path, change(image)))), clean) >= 0.98


def test_scl_slope_is_applied(image, path, segment, clean):
    scaled = nib.Nifti1Image(-image, AFFINE)
    scaled.header.set_slope_inter(-0.5, 10)
    nib.save(scaled, path)
    assert dice(mask(segment(path)), clean) >= 0.98


def test_non_finite_voxels_are_background_and_counted(image, path, segment, clean):
    image = image.astype(np.float32)
    image[0, 0, :3] = np.nan, np.inf, -np.inf
    out = segment(save(path, image))
    assert dice(mask(out), clean) >= 0.98
    assert report(out)["non_finite_voxels"] == 3


@pytest.mark.parametrize("form", ["qform", "sform", "skewed", "double oblique", "metres"])
def test_the_mask_has_the_scans_own_geometry_and_none_of_its_text(form, image, path, segment, clean):
    affine = AFFINE.copy()
    affine[:3, 3] = 10, -20, 30
    if form == "skewed":
        affine[0, 1] = 0.05
    if form == "double oblique":
        affine[:3] = Rotation.from_euler("yx", [55, 20], degrees=True).as_matrix() @ affine[:3]
    if form == "metres":
        affine[:3] /= 1000
    scan = nib.Nifti1Image(image, None)
    (scan.set_qform if form == "qform" else scan.set_sform)(affine, 1)
    scan.header.set_xyzt_units("meter" if form == "metres" else "mm")
    scan.header["descrip"] = b"a patient's name"
    nib.save(scan, path)
    written = nib.load(segment(path) / FIRST / f"{FIRST}_seg.nii.gz")
    assert dice(np.asarray(written.dataobj), clean) >= 0.98
    assert np.array_equal(written.affine, nib.load(path).affine)
    assert written.header["descrip"] == b""


@pytest.mark.parametrize("crop", [np.s_[:, :, 5:6], np.s_[:, :, 5], np.s_[3:60, 5:, 4:7]], ids=["one", "2D", "odd"])
def test_few_slices_and_odd_sizes_give_a_mask_of_the_same_shape(crop, image, path, segment, clean):
    result = mask(segment(save(path, image[crop])))
    assert result.shape == image[crop].shape
    assert dice(result, clean[crop]) > 0.6


def test_another_voxel_size_is_as_accurate_and_agrees_on_a_longer_schedule(image, site, path, segment, clean):
    fine = ndimage.zoom(image, (3, 3, 1), order=1, grid_mode=True, mode="nearest")
    fine, truth = save(path, fine, np.diag([2 / 3, 2 / 3, 8, 1])), voxels(scan_path(site, FIRST, "labels"))
    assert dice(mask(segment(fine))[1::3, 1::3], truth) > dice(clean, truth) - 0.03
    expected = mask(segment(scan_path(site), out="coarse", steps=24))
    assert dice(mask(segment(fine, out="fine", steps=24))[1::3, 1::3], expected) > 0.9


def test_every_scan_gets_an_output_of_its_own_whatever_its_name(site, image, segment, tmp_path):
    for name in [
        "p1/img.nii.gz",
        "p2/img.nii.gz",
        "p1_img.nii",
        "1.2 é <script>.Nii.Gz",
        "=A1.nii.gz",
        ".git/x.nii.gz",
    ]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        save(tmp_path / f"scan{'.nii' if name.endswith('.nii') else '.nii.gz'}", image).rename(tmp_path / "in" / name)
    for junk in ("._img.nii.gz", ".DS_Store", "notes.txt"):
        (tmp_path / "in" / junk).write_text("junk")
    out = segment(tmp_path / "in", "no_adap")
    names = {row["subject"] for row in rows(out / "summary.csv")}
    assert names == {"p1_img.nii.gz", "p2_img", "p1_img.nii", "1.2 é <script>", "'=A1"}
    assert len(list(out.glob("*/*_seg.nii*"))) == 5


def test_a_data_sets_labels_are_not_segmented_and_no_scan_beside_it_is_missed(site, image, segment, tmp_path):
    save(shutil.copytree(site, tmp_path / "in") / "extra.nii.gz", image)
    names = [row["subject"] for row in rows(segment(tmp_path / "in", "no_adap") / "summary.csv")]
    assert names == ["extra", "images_synthetic_00", "images_synthetic_01"]


def test_bad_scans_fail_alone_with_their_causes(site, image, segment, tmp_path):
    folder = shutil.copytree(site / "images", tmp_path / "in")
    (folder / "empty.nii.gz").touch()
    (folder / "cut.nii.gz").write_bytes(scan_path(site).read_bytes()[:5000])
    save(folder / "constant.nii.gz", np.ones_like(image))
    save(folder / "vectors.nii.gz", np.stack([image] * 2, 3)[:, :, :, None])
    save(folder / "tiny.nii.gz", image, np.diag([0.002, 0.002, 0.008, 1]))
    header = nib.Nifti1Header()
    header.set_data_shape((30000, 30000, 30000))
    (folder / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(SystemExit, match="6 of 8 subjects failed"):
        segment(folder, "tent")
    errors = {row["subject"]: row["error"] for row in rows(tmp_path / "out" / "summary.csv")}
    causes = {"empty": "readable", "cut": "readable", "constant": "same value", "vectors": "2 channels"}
    for name, cause in (causes | {"tiny": "voxel size", "huge": "limit"}).items():
        assert cause in errors[name]
        assert f"{name}.nii" in errors[name]
    assert mask(tmp_path / "out").any()


@pytest.mark.parametrize("form", ["floats", "flipped", "finer"])
def test_labels_in_another_form_give_the_same_scores(form, site, segment, tmp_path):
    label = nib.load(scan_path(site, kind="labels"))
    codes = np.asarray(label.dataobj)
    if form == "floats":
        label = nib.Nifti1Image(codes - 0.001, AFFINE)
    elif form == "flipped":
        label = label.as_reoriented([[2, -1], [0, 1], [1, -1]])
    else:
        label = nib.Nifti1Image(codes.repeat(3, 0), nib.affines.from_matvec(np.diag([2 / 3, 2, 8]), [-2 / 3, 0, 0]))
    nib.save(label, tmp_path / "label.nii.gz")
    expected = rows(segment(scan_path(site), "no_adap", labels_dir=site) / "metrics.csv")
    assert rows(segment(scan_path(site), "no_adap", labels_dir=tmp_path / "label.nii.gz") / "metrics.csv") == expected


@pytest.mark.parametrize(
    ("value", "origin", "message"), [(7, 0, r"label\.nii\.gz' has the label value 7"), (1, 30, "same space")]
)
def test_a_label_that_does_not_fit_is_an_error(value, origin, message, site, segment, tmp_path):
    affine = nib.affines.from_matvec(AFFINE[:3, :3], [origin, 0, 0])
    label = save(tmp_path / "label.nii.gz", np.full((64, 64, 12), value, np.uint8), affine)
    with pytest.raises(SystemExit, match=message):
        segment(scan_path(site), "no_adap", labels_dir=label)
