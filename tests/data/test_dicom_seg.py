"""A DICOM-SEG is written so that highdicom finds the mask on the source's own frames, and is read as a label."""

import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
from nibabel.affines import from_matvec
from pydicom.sr.codedict import codes
from scipy.spatial.transform import Rotation

from common import InputError
from common.data.classes import Classes, Structure
from common.data.dicom.export import write_segmentations
from common.data.io import read_volume
from common.data.label_files import Target, read_codes

from .. import dicom
from ..support import mask, report, rows, scan_path, voxels

AFFINE = from_matvec(np.diag([-2.0, -2, 8]), [3, 4, 5])
CLASSES = Classes(structures=[Structure(500, "Liver"), Structure(200, "größer"), Structure(7, "never there")])
NESTED = Classes(structures=[Structure(500, "whole", holds=[200]), Structure(200, "core")], overlapping=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_mask_that_is_written_and_read_again_is_the_same(seed, tmp_path):
    rng, classes = np.random.default_rng(seed), NESTED if seed % 3 == 2 else CLASSES
    axes = np.array([[0.7, 0, 0], [0, 0.9, seed % 2], [0, 0, rng.choice([-3, 3])]])
    affine = from_matvec(Rotation.random(rng=rng).as_matrix() @ axes, rng.uniform(-99, 99, 3))
    frames = dicom.planes(rng.integers(0, 99, (11, 6, 9, 1 + (seed > 7))), affine, places=2)
    frames = [frames[n] for n in rng.permutation(len(frames))]
    files = dicom.save(tmp_path / "scan", dicom.classic(frames) if seed % 4 < 2 else dicom.enhanced(frames, shared=()))
    scan = read_volume(files)
    masks = rng.choice([0, 200, 500], scan.voxels.shape) * (rng.random(9) < 0.6 * bool(seed))
    paths = [tmp_path / f"seg{n}.dcm" for n in range(len(masks))]
    write_segmentations(paths, masks, files, classes, method="auto", edited=False)
    assert np.array_equal(read_codes(paths, Target(scan.shape, scan.affine, frames=len(masks)), classes), masks)

    sources = {data.SOPInstanceUID: data for data in map(pydicom.dcmread, files)}
    for path, expected, image in zip(paths, masks, scan.voxels, strict=True):
        seg = hd.seg.segread(path)
        assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID, seg.PatientName) == ("1.2.3", "1.2.3.0", "Müßig^Phantom")
        assert {i.ReferencedSOPInstanceUID for i in seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence} <= set(
            sources
        )
        for plane, groups in zip(seg.pixel_array.reshape(-1, 6, 11), seg.PerFrameFunctionalGroupsSequence, strict=True):
            (cited,) = groups.DerivationImageSequence[0].SourceImageSequence
            source = sources[cited.ReferencedSOPInstanceUID]
            assert cited.ReferencedSOPClassUID == source.SOPClassUID
            pixels = source.pixel_array.reshape(-1, 6, 11)[cited.get("ReferencedFrameNumber", 1) - 1]
            (k,) = np.flatnonzero((pixels == image.T).all((1, 2)))
            structure = classes.structures[groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
            assert np.array_equal(plane, np.isin(expected[..., k].T, structure.values))


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
@pytest.mark.parametrize("form", [dicom.classic, dicom.enhanced])
def test_it_passes_the_standards_validator(form, tmp_path):
    files = dicom.save(tmp_path, form(dicom.planes(image := np.arange(240).reshape(8, 6, 5), AFFINE)))
    masks = np.array([0, 200, 500])[image % 3][None]
    write_segmentations([tmp_path / "seg.dcm"], masks, files, CLASSES, method="auto", edited=False)
    said = subprocess.run(["dciodvfy", tmp_path / "seg.dcm"], capture_output=True, text=True, errors="replace").stderr
    assert "Segmentation" in said
    assert [line for line in said.splitlines() if line.startswith("Error")] == []


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_highdicoms_own_segmentations_are_labels_whose_segments_are_matched_by_name(kind, tmp_path):
    sources = dicom.classic(dicom.planes(np.zeros((8, 6, 5)), AFFINE))
    for data in sources:
        data.update(dicom.item(PatientSex="", AccessionNumber="", StudyID="", StudyTime=""))
    numbers = np.random.default_rng(0).integers(0, 3, (8, 6, 5), np.uint8) * np.uint8([0, 1, 0, 1, 0])
    segments = [
        hd.seg.SegmentDescription(n, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for n, name in ((1, "Größer"), (2, "liver"))
    ]
    seg = hd.seg.Segmentation(sources, numbers.T, kind, segments, hd.UID(), 9, hd.UID(), 1, "a", "b", "1", "c")
    seg.save_as(path := tmp_path / "label.dcm")
    assert np.array_equal(read_codes(path, Target((8, 6, 5), AFFINE), CLASSES)[0], np.array([0, 200, 500])[numbers])
    assert np.array_equal(read_codes(path, Target((8, 6, 5), AFFINE))[0], numbers)
    with pytest.raises(InputError, match="number 1, whose name is none of the classes"):
        read_codes(path, Target((8, 6, 5), AFFINE), replace(CLASSES, structures=CLASSES.structures[:1]))
    with pytest.raises(InputError, match="same space"):
        read_codes(path, Target((8, 6, 5), AFFINE + from_matvec(np.zeros((3, 3)), [0, 0, 90]) - np.diag([0, 0, 0, 1])))


def test_a_run_writes_one_beside_the_mask_and_finds_it_again_among_the_scans(site, segment, tmp_path):
    scan = nib.load(scan_path(site))
    dicom.save(tmp_path / "in/p1", dicom.enhanced(dicom.planes(np.asarray(scan.dataobj), scan.affine)))
    shutil.copy(scan_path(site), tmp_path / "in/p2.nii.gz")
    out = segment(tmp_path / "in", output_format="dicom_seg")
    assert [path.name for path in out.rglob("*.dcm")] == ["p1_seg.dcm"]
    assert mask(out, "p1").any()
    (tmp_path / "in/p2.nii.gz").unlink()
    (tmp_path / "in/outlines").mkdir()
    shutil.copy(out / "p1/p1_seg.dcm", tmp_path / "in/outlines/1-1.dcm")
    scored = segment(tmp_path / "in", labels_dir=tmp_path / "in", out="scored")
    assert [(row["subject"], row["dice"]) for row in rows(scored / "metrics.csv")] == [("p1", "1")] * 3


def test_a_corrected_mask_gets_a_new_one(site, segment, tmp_path):
    scan = nib.load(scan_path(site))
    dicom.save(tmp_path / "p1", dicom.classic(dicom.planes(np.asarray(scan.dataobj), scan.affine)))
    out = segment(tmp_path / "p1", "no_adap")
    segment(tmp_path / "p1", "no_adap", output_format="dicom_seg")
    assert hd.seg.segread(out / "p1/p1_seg.dcm").SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"
    truth = voxels(scan_path(site, kind="labels"))
    nib.save(nib.Nifti1Image(truth, scan.affine), out / "p1/p1_seg.nii.gz")
    segment(tmp_path / "p1", "no_adap", output_format="dicom_seg")
    assert report(out, "p1")["edited"]
    assert hd.seg.segread(out / "p1/p1_seg.dcm").SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"
    assert np.array_equal(read_codes(out / "p1/p1_seg.dcm", Target(scan.shape, scan.affine))[0], truth)
