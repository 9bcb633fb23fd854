"""Cine and other 4D scans, with a model of one channel."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from common.data.io import read_volume
from common.training import plan_model, split_subjects

from .. import dicom
from ..support import FIRST, SECOND, mask, report, rows, save, save_nrrd, scan_path, to_itk, voxels

AFFINE = np.diag([2.0, 2, 8, 1])


def stacked(site, kind="images"):
    return np.stack([voxels(scan_path(site, name, kind)) for name in (FIRST, SECOND, FIRST)], 3)


@pytest.mark.parametrize("form", ["nifti", "sequence", "itk", "classic", "enhanced"])
def test_each_frame_gets_the_mask_that_it_would_get_alone(form, site, segment, tmp_path):
    alone, cine, folder = segment(site, out="alone"), stacked(site), tmp_path / "in"
    folder.mkdir()
    if form == "nifti":
        (image := nib.Nifti1Image(cine, AFFINE)).header["pixdim"][4] = 0.04
        nib.save(image, folder / "p.nii.gz")
    elif form == "sequence":
        save_nrrd(folder / "p.nrrd", cine, AFFINE)
    elif form == "itk":
        sitk.WriteImage(
            sitk.JoinSeries([to_itk(nib.Nifti1Image(x, AFFINE)) for x in np.moveaxis(cine, 3, 0)]), folder / "p.mha"
        )
    else:
        dicom.save(folder / "p", getattr(dicom, form)(dicom.planes(cine, AFFINE)[::-1]))
    out = segment(folder, save_probabilities=True, output_format="dicom_seg")
    (written,) = out.glob("p/p_seg.*")
    assert np.array_equal(read_volume(written).voxels, [mask(alone, name) for name in (FIRST, SECOND, FIRST)])
    assert len(read_volume(next(out.glob("p/p_prob.*"))).voxels) == 3 * 4
    assert len(list(out.glob("p/*.dcm"))) == 3 * (form in ("classic", "enhanced"))
    volumes = [report(alone, name)["volumes_ml"]["synthetic wall"] for name in (FIRST, SECOND, FIRST)]
    assert report(out, "p")["volumes_ml"]["synthetic wall"] == pytest.approx(volumes)
    assert [frame["volumes_ml"]["synthetic wall"] for frame in report(out, "p")["frames"]] == pytest.approx(volumes)
    assert f"{min(volumes):.1f} to {max(volumes):.1f}" in (out / "index.html").read_text("utf-8")
    assert "slices" in (out / "p/p_preview.json").read_text()
    if form == "nifti":
        assert nib.load(written).header.get_zooms() == pytest.approx((2, 2, 8, 0.04))
    if form == "itk":
        assert sitk.ReadImage(written).GetSize() == cine.shape


def test_the_labelled_frames_are_scored_and_trained_on(site, segment, tmp_path):
    save(tmp_path / "data/images/p.nii.gz", stacked(site))
    save(tmp_path / "data/labels/p.nii.gz", stacked(site, "labels") * np.uint8([1, 1, 0]))
    scores = rows(segment(tmp_path / "data", labels_dir=tmp_path / "data", tags="labels") / "metrics.csv")
    alone = rows(segment(site, labels_dir=site, tags="labels", out="alone") / "metrics.csv")
    assert [(row["frame"], row["dice"]) for row in scores] == [
        (str(n // 3), row["dice"]) for n, row in enumerate(alone)
    ]
    split = split_subjects(dataset_dir=tmp_path / "data")
    assert [subject["frame"] for subject in split.training] == [0, 1]
    card, expected = (plan_model(split=s).card for s in (split, split_subjects(dataset_dir=site)))
    assert (card.channels, card.structures[0].area_mm2) == (1, expected.structures[0].area_mm2)
    with pytest.raises(SystemExit, match="has 1 volume, and its scan 3"):
        segment(tmp_path / "data", labels_dir=scan_path(site, kind="labels"), out="other")
