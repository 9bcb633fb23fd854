"""Classic and enhanced DICOM give the same voxels in the same place, or the same error."""

import gdcm
import numpy as np
import pydicom
import pytest
from nibabel.affines import apply_affine, from_matvec
from pydicom import uid
from scipy.spatial.transform import Rotation

from common import InputError
from common.data.cohorts import find_scans
from common.data.io import read_volume

from .. import dicom

AFFINE = from_matvec(np.diag([-1.5, -1.25, 4]), [30, 20, -10])
VOXELS = np.random.default_rng(0).integers(0, 500, (9, 7, 12)) * 4
both = pytest.mark.parametrize("form", [dicom.classic, dicom.enhanced])


def read(folder, files):
    dicom.save(folder, files)
    return read_volume(folder)


def move(frame, offset):
    fields = frame.groups["PlanePosition"]
    fields["ImagePositionPatient"] = dicom.text(np.array(fields["ImagePositionPatient"], float) + offset)


@pytest.mark.parametrize("seed", range(60))
def test_a_scan_in_any_form_reads_back_as_the_same_voxels_in_the_same_place(seed, tmp_path):
    rng = np.random.default_rng(seed)
    voxels = 4 * rng.integers(-250, 500, (*rng.integers(2, 12, 3), rng.choice([1, 1, 2, 5])))
    axes = np.diag(rng.uniform([0.4, 0.4, 0.8], [2, 2, 8]) * rng.choice([-1, 1], 3))
    axes[1, 2] = axes[2, 2] * np.tan(np.radians(rng.choice([0, 0, 20, -9])))
    affine = from_matvec(Rotation.random(rng=rng).as_matrix() @ axes, rng.uniform(-200, 200, 3))
    slopes = rng.choice([0.5, 1, 2, 4], voxels.shape[2]) if seed % 3 else None
    frames = dicom.planes(voxels, affine, places=rng.choice([2, 3, 6]), slopes=slopes, by=rng.choice(["time", "echo"]))
    frames = [frames[n] for n in rng.permutation(len(frames))]
    if seed % 2:
        files = dicom.classic(frames)
    else:  # in one file or in two, with the plane given once or for each frame
        parts = [frames] if seed % 4 else [frames[:1], frames[1:]]
        files = [f for part in parts for f in dicom.enhanced(part, shared=("PlaneOrientation",) * (seed % 5 > 1))]
    volume = read(tmp_path, files)

    places = np.argwhere(np.ones(volume.shape))
    indices = apply_affine(np.linalg.inv(affine) @ volume.affine, places)
    assert np.abs(indices - indices.round()).max() < 0.06
    assert np.array_equal(volume.voxels.reshape(len(volume.voxels), -1).T, voxels[*indices.round().astype(int).T])
    assert volume.shape == voxels.shape[:3]
    assert np.linalg.det(volume.affine) > 0, "slices ascend along their normal"
    assert volume.notes == []


@both
@pytest.mark.parametrize("seed", range(8))
def test_any_inner_slice_that_is_missing_is_an_error(form, seed, tmp_path):
    rng = np.random.default_rng(seed)
    frames = dicom.planes(VOXELS[..., : rng.integers(4, 12)], AFFINE, places=2)
    del frames[rng.integers(1, len(frames) - 1)]
    with pytest.raises(InputError, match=r"gap of 8 mm between .*IM.* other slices are 4 mm apart"):
        read(tmp_path, form([frames[n] for n in rng.permutation(len(frames))]))


def drifting(frames):
    for n, frame in enumerate(frames[6:]):
        move(frame, [0, 0, 0.35 * n])


@both
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (drifting, "uneven gaps, from 4 to 4.35 mm, that add up"),
        (lambda frames: move(frames[5], [3, 0, 0]), "not in line: .*(IM5|frame 6)"),
        (lambda frames: frames.append(frames[3]), "two slices at one position"),
        (lambda frames: frames.extend(frames[1:]), "2 frames or echoes at most positions, and 1 at"),
        (lambda frames: frames[2].groups.pop("PlanePosition"), "no position or orientation for .*(IM2|frame 3)"),
        (lambda frames: [f.groups["PixelMeasures"].pop("PixelSpacing") for f in frames], "no pixel spacing"),
    ],
)
def test_a_stack_that_is_no_grid_is_an_error(form, spoil, message, tmp_path):
    spoil(frames := dicom.planes(VOXELS, AFFINE))
    with pytest.raises(InputError, match=message):
        read(tmp_path, form(frames))


@both
def test_volumes_that_nothing_names_are_told_apart_by_their_order_or_refused(form, tmp_path):
    voxels = np.stack([VOXELS, VOXELS + 4], 3)
    frames = dicom.planes(voxels, AFFINE, by=None)
    for n, order in enumerate([range(24), np.arange(24).reshape(2, 12).T.ravel()]):
        volume = read(tmp_path / str(n), form([frames[n] for n in order]))
        assert np.array_equal(volume.voxels, np.moveaxis(voxels, 3, 0))
    with pytest.raises(InputError, match="which belong together"):
        read(tmp_path / "mixed", form([frames[n] for n in np.random.default_rng(0).permutation(24)]))


@both
def test_one_slice_has_its_stated_thickness(form, tmp_path):
    np.testing.assert_allclose(read(tmp_path, form(dicom.planes(VOXELS[..., :1], AFFINE))).affine, AFFINE, atol=1e-6)


@both
@pytest.mark.parametrize("syntax", ["RLELossless", "JPEG2000Lossless", "JPEGLSLossless", "JPEGLosslessProcess14_1"])
def test_compressed_pixels(form, syntax, tmp_path):
    for path in dicom.save(tmp_path, form(dicom.planes(voxels := np.tile(VOXELS, (4, 5, 1)), AFFINE))):
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(packed := tmp_path / ".packed"))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        data, theirs = pydicom.dcmread(path), pydicom.dcmread(packed)  # GDCM also rewrites the geometry
        data["PixelData"], data.file_meta.TransferSyntaxUID = theirs["PixelData"], theirs.file_meta.TransferSyntaxUID
        assert data.file_meta.TransferSyntaxUID.is_compressed
        data.save_as(path)
    assert np.array_equal(read_volume(tmp_path).voxels[0], voxels)


@pytest.mark.parametrize("implicit", [True, False])
def test_files_with_no_preamble_and_no_extension_are_found(implicit, tmp_path):
    for n, data in enumerate(dicom.classic(dicom.planes(VOXELS, AFFINE))):
        del data.file_meta
        pydicom.dcmwrite(tmp_path / f"I{n}", data, implicit_vr=implicit, little_endian=True)
    (scan,) = find_scans(tmp_path, [""]).values()
    assert np.array_equal(read_volume(scan.files).voxels[0], VOXELS)


def localizer(number, **fields):
    """Three slices in each of three planes."""
    planes = [AFFINE[:, [*order, 3]] for order in ((0, 1, 2), (1, 2, 0), (0, 2, 1))]
    files = dicom.classic([frame for affine in planes for frame in dicom.planes(VOXELS[..., :3], affine)], number)
    for data in files:
        data.update(dicom.item(**fields))
    return files


def other(kind, modality):
    (data,) = dicom.enhanced(dicom.planes(VOXELS, AFFINE), 9)
    data.SOPClassUID, data.Modality = kind, modality
    return [data]


@pytest.mark.parametrize(
    "strangers",
    [
        localizer(1),
        localizer(1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:1],
        localizer(1, SeriesDescription="AAHead_Scout")[:3],
        localizer(4)[4:5],
        localizer(4, ImageType=["DERIVED", "SECONDARY", "LOCALIZER"])[:1],
        other(uid.RTDoseStorage, "RTDOSE"),
        other(uid.RTStructureSetStorage, "RTSTRUCT"),
        other(uid.SegmentationStorage, "SEG"),
    ],
)
def test_what_is_no_scan_is_neither_segmented_nor_in_the_way(strangers, tmp_path):
    dicom.save(tmp_path / "p1", dicom.classic(dicom.planes(VOXELS, AFFINE)))
    dicom.save(tmp_path / "p1", strangers, "A{}.dcm")
    scans = find_scans(tmp_path, [""])
    assert list(scans) == ["p1"]
    assert np.array_equal(read_volume(scans["p1"].files).voxels[0], VOXELS)


def test_a_dangling_link_is_noted_and_a_second_copy_is_left_out(tmp_path):
    files = dicom.save(tmp_path / "p1", dicom.classic(dicom.planes(VOXELS, AFFINE)))
    (tmp_path / "p1/IM3 (1).dcm").write_bytes(files[3].read_bytes())
    (tmp_path / "p1/gone.dcm").symlink_to("nowhere")
    (tmp_path / "p2").mkdir()
    (tmp_path / "p2/gone.dcm").symlink_to("nowhere")
    scans = find_scans(tmp_path, [""])
    volume = read_volume(scans["p1"].files)
    assert np.array_equal(volume.voxels[0], VOXELS)
    assert "'gone.dcm' is a link" in volume.notes[0]
    with pytest.raises(InputError, match="link"):
        read_volume(scans["p2"].files)


@both
def test_colour_and_absurd_sizes_are_refused(form, tmp_path):
    for name, fields, message in [
        ("a", {"SamplesPerPixel": 3}, "colour"),
        ("b", {"Rows": 65000, "Columns": 65000}, "limit"),
    ]:
        for data in (files := form(dicom.planes(VOXELS, AFFINE))):
            data.update(dicom.item(**fields))
        with pytest.raises(InputError, match=message):
            read(tmp_path / name, files)
