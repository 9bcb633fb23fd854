"""Labels as 3D Slicer and nnU-Net store them, and how they find their scans."""

import json
import shutil

import numpy as np
import pytest
from nibabel.affines import from_matvec

from common import InputError, load_model
from common.catalog import run_bundle
from common.data.classes import Classes, Structure
from common.data.label_files import Target, read_codes
from common.training import plan_model, split_subjects

from ..support import SMALL, rows, save, save_nrrd, scan_path, voxels

AFFINE = np.diag([2.0, 2, 8, 1])
SCAN, CLASSES = Target((10, 9, 8), AFFINE), Classes(structures=[Structure(200, "gland"), Structure(500, "lesion")])
GLAND, LESION = np.zeros((2, *SCAN.shape), np.int16)
GLAND[2:8, 3:7, 1:6], LESION[3:5, 4:6, 2:4] = 1, 1
BOX, CROPPED = np.s_[2:8, 3:7, 1:6], AFFINE @ from_matvec(np.eye(3), [2, 3, 1])


def fields(*segments):
    return [
        f"Segment{n}_{key}:={value}"
        for n, segment in enumerate(segments)
        for key, value in zip(("Name", "Layer", "LabelValue"), segment, strict=False)
    ]


@pytest.mark.parametrize(
    ("layers", "segments", "codes"),
    [
        ([GLAND + LESION], [("Gland", 0, 1), ("lesion", 0, 2)], (200, 500)),
        ([2 * GLAND - LESION], [("lesion", 0, 1), ("gland", 0, 2)], (200, 500)),
        ([LESION, GLAND], [("lesion", 0, 1), ("gland", 1, 1)], (200, 500)),
        ([GLAND, LESION], [("gland",), ("lesion",)], (200, 500)),
        ([GLAND, LESION], [("Segment_1", 0, 1), ("Segment_2", 1, 1)], (1, 2)),
        ([GLAND - LESION, 2 * LESION], [], (1, 2)),
    ],
    ids=["one layer", "other values", "overlapping layers", "Slicer 4.10", "default names", "no fields"],
)
def test_a_cropped_slicer_segmentation_in_any_layers(layers, segments, codes, tmp_path):
    stored = np.stack(layers, 3)[BOX] if len(layers) > 1 else layers[0][BOX]
    path = save_nrrd(tmp_path / "p.seg.nrrd", stored, CROPPED, *fields(*segments))
    assert np.array_equal(read_codes(path, SCAN, CLASSES)[0], np.array([0, *codes])[GLAND + LESION])


def test_what_is_ambiguous_is_refused_without_the_segments_name(tmp_path):
    path = save_nrrd(tmp_path / "a.seg.nrrd", GLAND + LESION, AFFINE, *fields(("gland", 0, 1), ("Zzleak", 0, 2)))
    with pytest.raises(InputError, match="number 2") as error:
        read_codes(path, SCAN, CLASSES)
    assert "Zzleak" not in str(error.value)
    with pytest.raises(InputError, match="overlap or repeat a value"):
        read_codes(save(tmp_path / "one_hot.nii", np.stack([GLAND - LESION, LESION], 3)), SCAN)
    with pytest.raises(InputError, match="same space"):
        read_codes(save(tmp_path / "part.nii", GLAND[BOX], CROPPED), SCAN)
    with pytest.raises(InputError, match="same space"):
        read_codes(save_nrrd(tmp_path / "beyond.nrrd", GLAND, CROPPED), SCAN)


@pytest.mark.parametrize(
    "name",
    ["labels/p1.seg.nrrd", "labels/p1-label.nrrd", "labels/p1/p1_seg.nrrd", "images/p1.seg.nrrd", "images/p1_gt.nrrd"],
)
def test_a_label_is_found_by_the_names_that_tools_give_it(name, site, image, segment, tmp_path):
    save(tmp_path / "images/p1.nii.gz", image)
    save_nrrd(tmp_path / name, voxels(scan_path(site, kind="labels")), AFFINE)
    out = segment(tmp_path / "images", labels_dir=tmp_path / name.split("/")[0])
    assert [row["subject"] for row in rows(out / "summary.csv")] == ["p1"]
    assert float(rows(out / "metrics_summary.csv")[-1]["dice"]) > 0.7
    assert [subject["label"] for subject in split_subjects(dataset_dir=tmp_path).training] == [[str(tmp_path / name)]]


def test_training_refuses_segments_that_change_their_number_unless_they_are_named(tmp_path):
    for name, order in (("a", ("gland", "lesion")), ("b", ("lesion", "gland"))):
        save(tmp_path / f"images/{name}.nii", np.random.default_rng(0).random(SCAN.shape))
        layers = np.stack([{"gland": GLAND, "lesion": LESION}[key] for key in order], 3)
        save_nrrd(tmp_path / f"labels/{name}.seg.nrrd", layers, AFFINE, *fields((order[0], 0, 1), (order[1], 1, 1)))
    with pytest.raises(InputError, match="matched by name"):
        plan_model(split=split_subjects(dataset_dir=tmp_path))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"gland": 1, "lesion": 2}}))
    lesion = plan_model(split=split_subjects(dataset_dir=tmp_path)).card.structures[1]
    assert (lesion.name, lesion.area_mm2) == ("lesion", 16)


def test_nnunets_ignore_label_is_left_out_of_the_loss_the_priors_and_the_metrics(source_site, segment, tmp_path):
    folder = shutil.copytree(source_site, tmp_path / "sparse")
    areas = []
    for path in folder.glob("labels/*"):
        label = voxels(path)
        label[..., ::2] = 4
        areas += [4 * count for count in (label == 2).sum((0, 1)) if count]
        save(path, label)
    (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "a": 1, "b": 2, "c": 3, "ignore": 4}}))
    settings = SMALL | {"augmentation": "paper", "epochs": 3, "validation_fraction": 0}
    run_bundle("no_adap", "train", dataset_dir=folder, output_dir=tmp_path / "run", **settings)
    card = load_model(tmp_path / "run").card
    assert card.codes == [0, 1, 2, 3]
    assert card.structures[1].area_mm2 == pytest.approx(np.mean(areas))
    assert card.structures[1].log_size_mean is None
    # On every slice, with the new model; and on the labelled ones, with a model that knows no such label.
    for n, settings in enumerate([{"checkpoint": tmp_path / "run", "labels_dir": source_site}, {"labels_dir": folder}]):
        out = segment(source_site, "no_adap", out=str(n), **settings)
        assert float(rows(out / "metrics_summary.csv")[-1]["dice"]) > 0.85
