"""What NIfTI, Analyze, MGZ, NRRD and MHA headers say, leave out, or contradict."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from common import InputError
from common.data.cohorts import find_scans
from common.data.intensity import in_hounsfield_units
from common.data.io import read_volume, write_volume

from ..support import dice, mask, report, rows, save, save_itk, save_nrrd, scan_path, voxels

AFFINE = from_matvec(np.diag([-1.5, 1.25, 4]), [30, 20, -10])
VOXELS = np.random.default_rng(0).integers(0, 500, (9, 7, 12)).astype(np.int16)


@pytest.mark.parametrize("seed", range(35))
def test_any_format_unit_and_flip_reads_back_and_is_written_in_the_same_place(seed, tmp_path):
    rng, suffix = np.random.default_rng(seed), [".nii", ".nii.gz", ".hdr", ".mgz", ".nrrd", ".nrrd", ".mha"][seed % 7]
    axes = Rotation.random(rng=rng).as_matrix() * rng.uniform(0.5, 5, 3) * rng.choice([-1, 1], 3)
    affine, voxels = from_matvec(axes, rng.uniform(-99, 99, 3)), rng.integers(0, 99, (5, 6, 7, 2), np.int16)
    voxels, path = voxels if seed % 2 else voxels[..., 0], tmp_path / f"scan{suffix}"
    if suffix == ".nrrd":
        unit, mm = [("mm", 1), ("cm", 10), ("m", 1000), ("microns", 1e-3)][rng.integers(4)]
        save_nrrd(path, voxels, np.diag([1 / mm] * 3 + [1]) @ affine, "space units:" + f' "{unit}"' * 3)
    elif suffix == ".mha":
        save_itk(path, nib.Nifti1Image(voxels, affine))
    elif suffix == ".mgz":
        nib.save(nib.MGHImage(voxels, affine), path)
    else:
        unit, mm = [("mm", 1), ("meter", 1000), ("micron", 1e-3)][rng.integers(3)]
        image = nib.Nifti1Image(voxels, np.diag([1 / mm] * 3 + [1]) @ affine)
        image.header.set_xyzt_units(unit)
        nib.save(image, path)
    scan = read_volume(path)
    copy = tmp_path / "out" / f"copy{'.nii.gz' if suffix in ('.hdr', '.mgz') else suffix}"
    write_volume(copy, scan.voxels.astype(np.uint8), scan.affine, like=path)
    for volume in (scan, read_volume(copy)):
        assert np.array_equal(np.moveaxis(volume.voxels, 0, 3).reshape(voxels.shape), voxels)
        np.testing.assert_allclose(volume.affine, affine, atol=1e-3)
        assert (volume.oriented, volume.notes) == (True, [])
    if suffix == ".nrrd":  # for a viewer that ignores the unit
        np.testing.assert_allclose(sitk.ReadImage(copy).GetSpacing(), sitk.ReadImage(path).GetSpacing())


@pytest.mark.parametrize(
    ("sform", "wins", "word"),
    [
        (np.eye(4), AFFINE, "only the qform"),
        (np.diag([1.5, 1.25, 4, 1]), None, "so the sform"),
        (np.zeros((4, 4)), AFFINE, "qform"),
    ],
)
def test_of_two_forms_that_disagree_the_one_that_fits_the_voxel_size_is_used(sform, wins, word, tmp_path):
    image = nib.Nifti1Image(VOXELS, None)
    image.header.set_qform(AFFINE, 1)
    image.header.set_sform(sform, 2)
    nib.save(image, path := tmp_path / "scan.nii")
    scan = read_volume(path)
    assert word in scan.notes[0]
    write_volume(tmp_path / "mask.nii", scan.voxels, scan.affine, like=path)
    header = nib.load(tmp_path / "mask.nii").header
    for affine in (scan.affine, header.get_sform(), header.get_qform()):
        np.testing.assert_allclose(affine, sform if wins is None else wins, atol=1e-4)


@pytest.mark.parametrize("copied", [False, True])
def test_a_sheared_grid_gets_an_sform_and_no_qform(copied, tmp_path):
    sheared = AFFINE + np.diag([0, 0.6, 0], 1)
    image = nib.Nifti1Image(VOXELS, sheared)
    image.header["qform_code"] = 1
    nib.save(image, tmp_path / "scan.nii")
    write_volume(tmp_path / "mask.nii", VOXELS[None], sheared, like=tmp_path / "scan.nii" if copied else None)
    header = nib.load(tmp_path / "mask.nii").header
    assert header["qform_code"] == 0 < header["sform_code"]
    np.testing.assert_allclose(header.get_sform(), sheared, atol=1e-5)


def without(path, *starts):
    path.write_bytes(b"".join(line for line in path.read_bytes().splitlines(True) if not line.startswith(starts)))
    return path


def test_a_missing_spacing_or_colour_is_an_error_in_every_format(tmp_path):
    image, flat = nib.Nifti1Image(VOXELS, AFFINE), nib.Nifti1Image(VOXELS, None)
    flat.header["pixdim"][1:4] = 0
    (tmp_path / "a.nii").write_bytes(flat.header.binaryblock + bytes(4) + VOXELS.tobytes("F"))
    nrrd = without(save_nrrd(tmp_path / "b.nrrd", VOXELS, AFFINE), b"space")
    for path in (tmp_path / "a.nii", nrrd, without(save_itk(tmp_path / "c.mha", image), b"ElementSpacing")):
        with pytest.raises(InputError, match=f"{path.name}' gives no pixel spacing"):
            read_volume(path)
    rgb = save_nrrd(tmp_path / "e.nrrd", np.stack([VOXELS] * 3, 3), AFFINE, kind="RGB-color")
    for path in (save(tmp_path / "d.nii", np.zeros((4, 4, 4), [(c, "u1") for c in "RGBA"])), rgb):
        with pytest.raises(InputError, match=f"{path.name}' is a colour image"):
            read_volume(path)


@pytest.mark.parametrize("form", ["nifti", "analyze", "nrrd"])
def test_with_no_orientation_the_layouts_are_tried_and_the_report_says_so(form, source_site, segment, tmp_path):
    image, clean = voxels(scan_path(source_site)), mask(segment(scan_path(source_site), out="clean"))
    turns = ["nifti", "analyze", "nrrd"].index(form) + 1
    turned, path = np.rot90(image, turns), tmp_path / {"nifti": "p.nii.gz", "analyze": "p.hdr", "nrrd": "p.nrrd"}[form]
    if form == "nrrd":
        without(save_nrrd(path, turned, np.eye(4), "spacings: 2 2 8"), b"space ", b"space:")
    else:
        scan = (nib.Nifti1Image if form == "nifti" else nib.AnalyzeImage)(turned, None)
        scan.header.set_zooms((2, 2, 8))
        scan.to_filename(path)
    out = segment(path)
    (written,) = out.glob("p/p_seg*")
    assert dice(np.rot90(read_volume(written).voxels[0], -turns), clean) > 0.9
    assert "Left and right are unknown" in report(out, "p")["warnings"][0]


def test_every_file_that_looks_like_a_scan_gets_a_row(image, segment, tmp_path):
    save(tmp_path / "in/good.nii.gz", image)
    for name in ("b.mnc", "c.PAR", "c.REC", "d.nii (1).gz", "e.img", "f.npy", "g.raw", "notes.txt", "shot.png"):
        (tmp_path / "in" / name).write_bytes(b"x" * 400)
    (tmp_path / "in/h.nii.gz").symlink_to("nowhere")
    with pytest.raises(SystemExit, match="7 of 8 subjects failed"):
        segment(tmp_path / "in", "no_adap")
    errors = {row["subject"]: row["error"] for row in rows(tmp_path / "out/summary.csv")}
    assert all("was not read" in errors[name] for name in "bcdefg")
    assert "link" in errors["h"]
    assert mask(tmp_path / "out", "good").any()


def test_either_file_of_an_analyze_pair_names_it(tmp_path):
    nib.save(nib.Nifti1Pair(VOXELS, AFFINE), tmp_path / "p.img")
    for source in (tmp_path, tmp_path / "p.img", tmp_path / "p.hdr"):
        assert [(name, scan.files) for name, scan in find_scans(source, [""]).items()] == [("p", [tmp_path / "p.hdr"])]


@pytest.mark.parametrize("padding", [-1000, -2000, -3024, -8192, -32768])
def test_padded_ct_is_still_ct(padding):
    rng = np.random.default_rng(0)
    assert in_hounsfield_units(np.r_[np.full(2000, padding), rng.normal(-990, 15, 3000), rng.normal(30, 90, 5000)])
    assert not in_hounsfield_units(rng.uniform(-4096, 4095, 10_000)), "a phase image"
