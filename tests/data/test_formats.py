"""NRRD, MHA and DICOM, through a whole adapting bundle."""

import gzip
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from monai.transforms import LoadImage, SaveImage
from nibabel.orientations import io_orientation, ornt_transform
from scipy import ndimage
from scipy.spatial.transform import Rotation

from common.catalog import BUNDLES
from common.data.itk import SimpleITKReader, SimpleITKWriter

from ..support import PATIENT, dice, load_itk, mask, report, rows, save_dicom, save_itk, save_nrrd, scan_path, to_itk

FORMATS = [".nii", ".NII.GZ", ".nrrd", ".NRRD", ".nhdr", ".NHDR", ".mha", ".Mha", ".mhd", ".MHD", ".dcm", ""]


@pytest.fixture
def scan(site):
    return nib.load(scan_path(site))


@pytest.mark.parametrize("seed", range(2 * len(FORMATS)))
def test_any_format_axis_order_and_scale_gives_the_same_mask_in_space(seed, scan, segment, tmp_path):
    rng, suffix = np.random.default_rng(seed), FORMATS[seed % len(FORMATS)]
    factors = [*rng.uniform(0.9, 2, 2), 1]
    voxels = ndimage.zoom(np.asarray(scan.dataobj), factors, order=1)
    spacing = np.multiply(scan.shape, scan.header.get_zooms()) / voxels.shape * [1, 1, rng.uniform(0.7, 1.3)]
    rotation = Rotation.from_rotvec(rng.uniform(-0.5, 0.5, 3)).as_matrix()
    plain = nib.Nifti1Image(voxels, nib.affines.from_matvec(rotation * spacing, rng.uniform(-99, 99, 3)))
    nib.save(plain, tmp_path / "plain.nii.gz")
    expected = mask(segment(tmp_path / "plain.nii.gz", out="plain"), "plain")

    is_dicom = suffix in (".dcm", "")
    order = [*rng.permutation(2), 2] if is_dicom else rng.permutation(3)
    stored = nib.Nifti1Image(voxels * np.int16(rng.integers(1, 20)), plain.affine)
    stored = stored.as_reoriented(np.c_[order, rng.choice([-1, 1], 3)])
    path = tmp_path / ("case" if is_dicom else f"case{suffix}")
    if is_dicom:
        save_dicom(path, stored, suffix=suffix)
    else:
        nib.save(stored, path) if "nii" in suffix.lower() else save_itk(path, stored)

    written = segment(path) / "case" / f"case_seg{'.nii.gz' if is_dicom else suffix.lower()}"
    result = nib.load(written) if ".nii" in written.name else load_itk(written)
    assert result.get_data_dtype() == np.uint8
    assert result.shape == stored.shape
    result = result.as_reoriented(ornt_transform(io_orientation(result.affine), io_orientation(plain.affine)))
    np.testing.assert_allclose(result.affine, plain.affine, atol=1e-3)
    assert dice(np.asarray(result.dataobj), expected) >= 0.98


def test_each_series_is_a_subject_and_stray_files_are_ignored(scan, segment, clean, tmp_path):
    save_dicom(tmp_path / "in/1.2.840.1", scan, series=3)
    save_dicom(tmp_path / "in/1.2.840.1", scan.slicer[:, :, 2:7], series=4, suffix="")
    save_dicom(tmp_path / "in/1.2.840.2", scan)
    (tmp_path / "in/1.2.840.1/README").write_text("not a scan")
    (tmp_path / "in/1.2.840.2/DICOMDIR").write_bytes(bytes(128) + b"DICM" + bytes(500))
    out = segment(tmp_path / "in")
    assert np.array_equal(mask(out, "1.2.840.2"), clean)
    assert np.array_equal(mask(out, "1.2.840.1_series3"), clean)
    assert mask(out, "1.2.840.1_series4").shape == (64, 64, 5)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda files: files[5].unlink(), "gap of 16 mm between '{4.name}' and '{6.name}'"),
        (lambda files: files[-1].write_bytes(files[-1].read_bytes()[:300]), "damaged DICOM file, '{11.name}'"),
        (lambda files: files[0].write_bytes(b""), "damaged DICOM file, '{0.name}'"),
        (lambda files: files[0].write_bytes(files[0].read_bytes()[:-3000]), "readable|damaged"),
    ],
    ids=["gap", "cut header", "empty", "cut pixels"],
)
def test_an_incomplete_series_is_an_error_that_names_the_place(spoil, message, scan, segment, tmp_path):
    files = save_dicom(tmp_path / "case", scan)
    spoil(files)
    with pytest.raises(SystemExit, match=message.format(*files)):
        segment(tmp_path / "case", "no_adap")


def test_dicom_tags_count_up_along_the_normal(scan, segment, tmp_path):
    save_dicom(tmp_path / "case", scan.slicer[:, :, ::-1])
    (tmp_path / "tags.csv").write_text("subject,class,first_slice,last_slice\ncase,3,0,5")
    out = segment(tmp_path / "case", tags=tmp_path / "tags.csv")
    nib.save(scan, tmp_path / "case.nii.gz")  # its slices ascend
    assert np.array_equal(
        mask(out, "case"), mask(segment(tmp_path / "case.nii.gz", out="nifti", tags=tmp_path / "tags.csv"), "case")
    )


def test_no_patient_field_reaches_an_output_or_the_log(scan, segment, tmp_path, capfd, recwarn, caplog):
    save_dicom(tmp_path / "in/good", scan)
    save_dicom(tmp_path / "in/gap", scan)[4].unlink()
    save_itk(tmp_path / "in/converted.nrrd", scan)
    name = PATIENT["0010|0010"]
    save_nrrd(tmp_path / "in/mistyped.nrrd", np.asarray(scan.dataobj), scan.affine, f"patient: {name}")
    mha = save_itk(tmp_path / "in/misplaced.mha", scan)
    mha.write_bytes(mha.read_bytes().replace(b"MET_SHORT", name.encode()))
    for file in save_dicom(tmp_path / "in/malformed", scan, series=77):  # a name where a UID belongs
        file.write_bytes(file.read_bytes().replace(b"1.2.3.77", b"Zz^leak "))
    with pytest.raises(SystemExit) as ending:
        segment(tmp_path / "in", save_probabilities=True)
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(files) == 15
    texts = [gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files]
    texts.append(f"{capfd.readouterr()}{ending.value}{[str(w.message) for w in recwarn]}{caplog.text}".encode())
    assert not [value for value in (*PATIENT.values(), "Zz^leak") for text in texts if value.encode() in text]


def test_a_changed_data_file_behind_the_same_header_is_noticed(scan, segment, tmp_path):
    segment(save_itk(tmp_path / "case.mhd", scan), "no_adap")
    (tmp_path / "case.raw").write_bytes((tmp_path / "case.raw").read_bytes()[::-1])
    with pytest.raises(SystemExit, match="differs in input"):
        segment(tmp_path / "case.mhd", "no_adap")


def test_2d_and_4d_itk_files(scan, segment, clean, tmp_path):
    (tmp_path / "in").mkdir()
    sitk.WriteImage(to_itk(scan)[:, :, 5], tmp_path / "in/flat.mha")
    sitk.WriteImage(sitk.JoinSeries([to_itk(scan)]), tmp_path / "in/deep.nrrd")
    out = segment(tmp_path / "in", save_probabilities=True)
    assert sitk.ReadImage(out / "flat/flat_seg.mha").GetSize() == (64, 64)
    assert np.array_equal(load_itk(out / "deep/deep_seg.nrrd").get_fdata(), clean)
    assert np.array_equal(load_itk(out / "deep/deep_prob.nrrd").get_fdata().argmax(3), clean)


def test_bad_itk_files_fail_alone(scan, segment, tmp_path):
    good = save_itk(tmp_path / "in/good.mha", scan)
    (tmp_path / "in/cut.mha").write_bytes(good.read_bytes()[:20000])
    (tmp_path / "in/empty.nrrd").touch()
    (tmp_path / "in/huge.mha").write_bytes(good.read_bytes().replace(b"64 64 12", b"9000 9000 9000"))
    save_itk(tmp_path / "in/lost.nhdr", scan).with_suffix(".raw").unlink()
    with pytest.raises(SystemExit, match="4 of 5"):
        segment(tmp_path / "in", "no_adap")
    assert "limit" in {row["subject"]: row["error"] for row in rows(tmp_path / "out/summary.csv")}["huge"]
    assert report(tmp_path / "out", "good")["method"] == "no_adap"


def test_a_datalist_may_name_series_folders_and_files_of_one_name(scan, segment, clean, tmp_path):
    save_dicom(tmp_path / "series", scan)
    save_itk(tmp_path / "p1/img.mha", scan), save_itk(tmp_path / "p2/img.mha", scan)
    (tmp_path / "list.json").write_text(json.dumps({"test": ["./series", "p1/img.mha", {"image": "p2\\img.mha"}]}))
    out = segment(tmp_path / "list.json")
    assert [row["subject"] for row in rows(out / "summary.csv")] == ["p1_img", "p2_img", "series"]
    assert np.array_equal(mask(out, "series"), clean)


def test_the_reader_and_writer_work_in_monais_own_transforms(scan, tmp_path):
    save_dicom(tmp_path / "case", scan)
    image = LoadImage(SimpleITKReader())(tmp_path / "case")
    SaveImage(tmp_path, "copy", ".nrrd", writer=SimpleITKWriter, separate_folder=False, squeeze_end_dims=False)(image)
    copy = load_itk(tmp_path / "case_copy.nrrd")
    np.testing.assert_allclose(copy.affine, scan.affine)
    assert np.array_equal(copy.get_fdata(), scan.get_fdata())


def test_nifti_work_does_not_need_simpleitk(site, checkpoint, tmp_path):
    (tmp_path / "SimpleITK.py").write_text("raise ImportError")  # found first, in the working folder
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", BUNDLES / "no_adap/configs/inference.yaml"]
    subprocess.run([*command, "--dataset_dir", site, "--output_dir", "out"], cwd=tmp_path, check=True)
    assert mask(tmp_path / "out").shape == (64, 64, 12)
