import json
import shutil

import nibabel as nib
import numpy as np
import pytest
import torch

from common import load_model
from common.catalog import run_bundle
from common.models.own.networks import NETWORKS
from common.training import ModelWriter, plan_model, split_subjects

from ..support import SMALL, dice, load_itk, mask, report, save, save_dicom, save_itk, scan_path, volume, voxels

SHORT = {"train#trainer#epoch_length": 2, "epochs": 1}


def train(site, out, **settings):
    run_bundle("no_adap", "train", dataset_dir=site, output_dir=out, **SMALL | SHORT | settings)
    return load_model(out)


def plan(site):
    return plan_model(split=split_subjects(dataset_dir=site, validation_fraction=0))


@pytest.fixture
def own_site(source_site, tmp_path):
    return shutil.copytree(source_site, tmp_path / "site")


def test_the_trained_model_segments_its_own_domain(model, source_site, segment):
    truth = voxels(scan_path(source_site, kind="labels"))
    assert dice(mask(segment(scan_path(source_site), "no_adap")), truth) > 0.8
    assert model.card.training["source"]["validation_dice"] > 0.8


def test_the_card_is_worked_out_from_the_files_in_any_axis_order(own_site):
    labels = np.stack([voxels(path) for path in sorted(own_site.glob("labels/*"))])
    pixels = (labels == 2).sum((1, 2))
    for path in list(own_site.glob("*/*.nii.gz"))[::3]:
        nib.save(nib.load(path).as_reoriented([[2, -1], [0, 1], [1, -1]]), path)
    card = plan(own_site).card
    assert (card.codes, card.spacing, card.grid, card.window) == ([0, 1, 2, 3], 2, [64, 64], None)
    assert card.structures[1].name == "synthetic cavity"
    assert card.structures[1].area_mm2 == pytest.approx(4 * pixels[pixels > 0].mean())
    np.testing.assert_allclose(card.frame, np.eye(3))


def test_ct_keeps_its_absolute_scale_and_large_codes_come_back(own_site, segment, tmp_path):
    (own_site / "dataset.json").unlink()
    for path in own_site.glob("labels/*"):
        save(path, np.take([0, 200, 500, 600], voxels(path)) - 0.001)
    for path in own_site.glob("images/*"):
        save(path, voxels(path) - np.int16(700))
    model = train(own_site, tmp_path / "run", **{"train#trainer#epoch_length": 100})
    darker = save(tmp_path / "darker.nii.gz", voxels(scan_path(own_site)) - np.int16(100))
    difference = volume(scan_path(own_site), model) - volume(darker, model)
    assert float(difference.median()) == pytest.approx(100 / model.card.window.std, rel=1e-4)
    out = segment(scan_path(own_site), "no_adap", checkpoint=tmp_path / "run")
    assert np.unique(mask(out)).tolist() == [0, 200, 500, 600]
    mr = save(scan_path(tmp_path), voxels(darker) + np.int16(800))
    assert "not in Hounsfield" in report(segment(mr, "no_adap", "mr", checkpoint=tmp_path / "run"))["warnings"][0]


def test_a_killed_run_resumes_to_the_same_model(source_site, tmp_path, monkeypatch):
    whole = train(source_site, tmp_path / "whole", epochs=3)
    epochs, seed = [], ModelWriter._seed

    def spy(self, engine):
        epochs.append(engine.state.epoch)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt
        seed(self, engine)

    monkeypatch.setattr(ModelWriter, "_seed", spy)
    with pytest.raises(KeyboardInterrupt):
        train(source_site, tmp_path / "killed", epochs=3)
    with pytest.raises(SystemExit, match="other data, settings or code"):
        train(source_site, tmp_path / "killed", epochs=4)
    resumed = train(source_site, tmp_path / "killed", epochs=3)
    torch.testing.assert_close(resumed.segmenter.state_dict(), whole.segmenter.state_dict(), rtol=0, atol=0)
    assert resumed.card == whole.card
    assert epochs == [1, 2, 3, 3]
    assert [path.name for path in (tmp_path / "killed").iterdir()] == ["model.pt"]


def test_a_model_is_replaced_only_with_overwrite(source_site, tmp_path):
    first = train(source_site, tmp_path)
    with pytest.raises(SystemExit, match="--overwrite"):
        train(source_site, tmp_path, seed=1)
    assert load_model(tmp_path).sha256 == first.sha256
    assert train(source_site, tmp_path, seed=1, overwrite=True).sha256 != first.sha256


def test_a_datalist_fixes_the_split_and_names_the_labels(own_site, tmp_path):
    entries = [{"image": f"images/{path.name}", "label": f"labels/{path.name}"} for path in own_site.glob("images/*")]
    labels = {"background": 0, "a": 1, "b": 2, "c": 3}
    datalist = own_site / "split.json"
    datalist.write_text(json.dumps({"labels": labels, "training": entries[:2], "validation": entries[2:]}))
    split = split_subjects(dataset_dir=datalist)
    assert [s["image"] for s in split.validation] == [[str(own_site / entry["image"])] for entry in entries[2:]]
    card = train(datalist, tmp_path / "run").card
    assert ([s.name for s in card.structures], card.training["source"]["subjects"]) == (["a", "b", "c"], 2)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_trains_and_adapts(name, source_site, segment, tmp_path):
    model = train(source_site, tmp_path / "run", network_name=name, network_args=None, batch_size=2)
    assert type(model.segmenter).__name__ == name
    assert report(segment(scan_path(source_site), checkpoint=tmp_path / "run", steps=2))["steps"] == 2


def test_a_3d_network_is_trained_on_request_and_takes_other_slice_thicknesses(source_site, segment, tmp_path):
    settings = {"spatial_dims": 3, "augmentation": "paper", "max_grid": 32, "train#trainer#epoch_length": 120}
    model = train(source_site, tmp_path / "run", **settings)
    assert (model.card.depth, model.card.thickness, model.card.context) == (16, 8, 0)
    assert model(torch.zeros(1, 1, 32, 32, 16)).shape == (1, 4, 32, 32, 16)
    truth = voxels(scan_path(source_site, kind="labels"))
    thin = save(scan_path(tmp_path), voxels(scan_path(source_site)).repeat(2, 2), np.diag([2.0, 2, 4, 1]))
    assert dice(mask(segment(thin, "no_adap", checkpoint=tmp_path / "run")), truth.repeat(2, 2)) > 0.7
    assert train(source_site, tmp_path / "robust", spatial_dims=3, network_name=None).card.network == "UNet"
    with pytest.raises(SystemExit, match="a 2D network"):
        train(source_site, tmp_path / "flat", spatial_dims=3, network_name="CompactUNet", network_args=None)


def test_every_loss_trains_a_different_model(source_site, tmp_path):
    losses = [
        "dice_ce",
        "dice_focal",
        "cross_entropy",
        {"_target_": "TverskyLoss", "to_onehot_y": True, "softmax": True},
    ]
    models = [train(source_site, tmp_path / str(n), loss=loss) for n, loss in enumerate(losses)]
    assert len({torch.nn.utils.parameters_to_vector(model.parameters()).sum().item() for model in models}) == 4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda site: scan_path(site, kind="labels").unlink(), "no label for .*synthetic_00"),
        (lambda site: scan_path(site).unlink(), "no scan for .*synthetic_00"),
        (lambda site: shutil.rmtree(site / "labels"), "must hold images/ and labels/"),
        (lambda site: save(scan_path(site, kind="labels"), np.zeros((64, 64, 12))), "synthetic_00.* is empty"),
        (lambda site: [save(p, 9 * voxels(p)) for p in site.glob("labels/*")], "label value 9"),
        (lambda site: shutil.copytree(site / "images", site / "labels", dirs_exist_ok=True), "swapped"),
    ],
)
def test_bad_training_data_is_refused(spoil, message, own_site, tmp_path):
    spoil(own_site)
    with pytest.raises(SystemExit, match=message):
        train(own_site, tmp_path / "run")


def test_a_scan_without_the_structure_can_be_allowed(own_site, tmp_path):
    for path in sorted(own_site.glob("labels/*"))[:2]:
        save(path, 0 * voxels(path))
    assert train(own_site, tmp_path / "run", allow_empty_labels=True).card.codes == [0, 1, 2, 3]


def test_training_reads_every_format_as_it_reads_nifti(own_site, tmp_path):
    expected = train(own_site, tmp_path / "nifti")
    for path, suffix in zip(sorted(own_site.glob("images/*")), [".nrrd", ".mha", ".mhd", ".nhdr", ""], strict=False):
        label = own_site / "labels" / path.name
        if suffix:
            save_itk(path.with_name(path.name.replace(".nii.gz", suffix)), nib.load(path))
        else:
            save_dicom(path.with_name(path.name.removesuffix(".nii.gz")), nib.load(path))
        save_itk(label.with_name(label.name.replace(".nii.gz", ".nrrd")), nib.load(label))
        path.unlink(), label.unlink()
    result = train(own_site, tmp_path / "mixed")
    torch.testing.assert_close(result.segmenter.state_dict(), expected.segmenter.state_dict())


def test_channels_come_from_a_fourth_axis_a_vector_image_or_a_list_of_files(own_site, segment, tmp_path):
    first = voxels(scan_path(own_site))
    for path in own_site.glob("images/*"):
        save(path, np.stack([voxels(path), 1500 - voxels(path)], 3))
    assert train(own_site, tmp_path / "run", **{"train#trainer#epoch_length": 30}).card.channels == 2
    save(tmp_path / "a.nii.gz", first), save(tmp_path / "b.nii.gz", 1500 - first)
    save_itk(tmp_path / "vector.nrrd", nib.load(scan_path(own_site)))
    entries = [str(scan_path(own_site)), {"image": ["a.nii.gz", "b.nii.gz"]}, {"image": "vector.nrrd"}]
    (tmp_path / "list.json").write_text(json.dumps({"test": entries}))
    out = segment(tmp_path / "list.json", checkpoint=tmp_path / "run", steps=2)
    assert mask(out).any()
    assert np.array_equal(mask(out, "a"), mask(out))
    assert np.array_equal(load_itk(out / "vector" / "vector_seg.nrrd").get_fdata(), mask(out))
