"""`--checkpoint NNUNET_FOLDER`, against nnU-Net's own predictor."""

import copy
import json
import os
import re
import shutil
import sys
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from nnunetv2.postprocessing.remove_connected_components import remove_all_but_largest_component_from_segmentation
from scipy import ndimage

from common import InputError, load_model
from common.catalog import run_bundle
from common.cli.priors import priors

from .. import nnunet
from ..support import FIRST, dice, mask, report, rows, save, scan_path, voxels

REGIONS = {"labels": {"background": 0, "heart": [1, 2], "cavity": 2, "side": 3}, "regions_class_order": [1, 2, 3]}
SMALL = {"patch_size": [8, 32, 32]}
KINDS = {  # the configuration, changes to it, and arguments of `nnunet.plan`
    "2d": ("2d", {"patch_size": [48, 48]}, {}),
    "regions": ("3d_fullres", SMALL, REGIONS),
    "ResEnc": ("3d_fullres", SMALL, {"residual": True}),
    "two channels": (
        "3d_fullres",
        SMALL | {"use_mask_for_norm": [True, False]},
        {"channel_names": {"0": "MR", "1": "CT"}},
    ),
    "lowres": ("3d_lowres", SMALL | {"inherits_from": "3d_fullres", "spacing": [6.5, 3.3, 3.3]}, {}),
    "reorienting": ("3d_fullres", SMALL, {"overwrite_image_reader_writer": "NibabelIOWithReorient"}),
}


@pytest.fixture
def run(segment):
    return lambda folder, scan, method="no_adap", **settings: segment(scan, method, checkpoint=folder, **settings)


@pytest.fixture
def scan(source_site, tmp_path):
    """On another grid than the training scans, with a frame of zeros to crop."""
    image = ndimage.zoom(voxels(scan_path(source_site, "synthetic_05")) + 1, (1.3, 0.9, 1.25), order=1)
    affine = np.diag([2 / 1.3, 2 / 0.9, 6.4, 1])
    return save(tmp_path / f"{FIRST}.nii.gz", np.pad(image, ((5, 2), (0, 7), (1, 0))), affine)


@pytest.fixture
def folder(nnunet_folder, tmp_path):
    return shutil.copytree(nnunet_folder, tmp_path / "model")


def edit(path, change):
    change(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))


def architecture(plans):
    return plans["configurations"]["3d_fullres"]["architecture"]


def assert_same(ours, theirs):
    assert len(np.unique(theirs)) == 4, "the reference finds too little to compare with"
    assert min(dice(ours == code, theirs == code) for code in (1, 2, 3)) >= 0.995


@pytest.mark.parametrize("kind", KINDS)
def test_no_adap_gives_nnunets_own_mask(kind, cases, scan, run, tmp_path):
    configuration, changes, dataset = KINDS[kind]
    if kind == "reorienting":
        nib.save(nib.load(scan).as_reoriented([[2, -1], [0, 1], [1, -1]]), scan)
    channels = [scan]
    if kind == "two channels":
        cases = [([image, image], label) for (image,), label in cases]
        channels.append(save(tmp_path / "second.nii.gz", np.int16(voxels(scan) * 0.9), nib.load(scan).affine))
    plans, dataset = nnunet.plan(tmp_path, cases, **dataset)
    plans["configurations"][configuration] = plans["configurations"].get(configuration, {}) | changes
    network = nnunet.train(plans, dataset, configuration, cases, steps=60, flips=[0])
    folder = nnunet.write_model(tmp_path, plans, dataset, configuration, {"all": network}, mirrors=(0,))
    (tmp_path / "list.json").write_text(json.dumps({"test": [{"image": list(map(str, channels))}]}))
    out = run(folder, tmp_path / "list.json")
    assert_same(mask(out), nnunet.predict(folder, channels, tmp_path / "theirs", folds=["all"]))
    assert ("--orientation" in " ".join(report(out)["warnings"])) == (kind != "reorienting")


@pytest.mark.parametrize(("folds", "mirroring"), [(None, None), ("1", None), ((0, 1), "false")])
def test_folds_and_mirroring_are_nnunets(folds, mirroring, nnunet_folder, scan, run, tmp_path):
    ours = mask(run(nnunet_folder, scan, folds=folds, mirroring=mirroring))
    assert_same(ours, nnunet.predict(nnunet_folder, [scan], tmp_path / "a", folds=folds, mirroring=not mirroring))
    if folds:
        assert not np.array_equal(ours, mask(run(nnunet_folder, scan, out="default")))
        with pytest.raises(SystemExit, match="differs in checkpoint"):
            run(nnunet_folder, scan)


def test_untrained_folds_whose_classes_nearly_tie_give_nnunets_mask_too(cases, scan, run, tmp_path):
    torch.manual_seed(1)
    plans, dataset = nnunet.plan(tmp_path, cases)
    folds = {n: nnunet.build(plans, dataset, "3d_fullres") for n in (0, 1)}
    folder = nnunet.write_model(tmp_path, plans, dataset, "3d_fullres", folds, mirrors=(0, 1))
    assert_same(mask(run(folder, scan)), nnunet.predict(folder, [scan], tmp_path / "theirs"))


def test_a_transposed_plan_is_followed(folder, scan, run, tmp_path):
    edit(folder / "plans.json", lambda plans: plans.update(transpose_forward=[2, 0, 1], transpose_backward=[1, 2, 0]))
    nib.save(nib.load(scan).as_reoriented([[1, 1], [2, 1], [0, 1]]), scan)
    out = run(folder, scan)
    assert_same(mask(out), nnunet.predict(folder, [scan], tmp_path / "theirs"))
    assert report(out)["slice_axis"] == 0


def test_fold_all_is_used_alone_or_on_request(folder):
    shutil.copytree(folder / "fold_1", folder / "fold_all")
    assert load_model(folder).card.folds == ["fold_0", "fold_1"]
    assert load_model(folder, folds="all").card.folds == ["fold_all"]
    with pytest.raises(InputError, match="has the folds 0,1,all"):
        load_model(folder, folds=[0, 4])


@pytest.mark.parametrize("name", ["PlainConvUNet", "ResidualEncoderUNet"])
def test_old_plans_build_the_same_network(name, cases, tmp_path):
    plans, dataset = nnunet.plan(tmp_path, cases, residual=name != "PlainConvUNet")
    network, entries = nnunet.build(plans, dataset, "3d_fullres"), plans["configurations"]["3d_fullres"]
    arguments = entries.pop("architecture")["arch_kwargs"]
    entries |= {
        "UNet_class_name": name,
        "UNet_base_num_features": 8,
        "unet_max_num_features": 16,
        "num_pool_per_axis": [],
    }
    entries |= {"n_conv_per_stage_encoder": arguments.get("n_conv_per_stage") or arguments["n_blocks_per_stage"]}
    entries |= {"n_conv_per_stage_decoder": arguments["n_conv_per_stage_decoder"]}
    entries |= {"pool_op_kernel_sizes": arguments["strides"], "conv_kernel_sizes": arguments["kernel_sizes"]}
    folder = nnunet.write_model(tmp_path, plans, dataset, "3d_fullres", {0: network}, trainer="nnUNetTrainerOfMyOwn")
    window = torch.randn(1, 1, 8, 32, 32)
    torch.testing.assert_close(load_model(folder)(window), network.eval()(window))


def test_with_an_orientation_any_layout_gives_the_same_mask_and_no_warning(nnunet_folder, scan, run, tmp_path):
    expected, turn = mask(run(nnunet_folder, scan)), [[2, -1], [0, -1], [1, 1]]
    nib.save(nib.load(scan).as_reoriented(turn), scan)
    out = run(nnunet_folder, scan, out="told", orientation="ras")
    assert np.array_equal(mask(out), nib.apply_orientation(expected, np.array(turn)))
    assert "orientation" not in " ".join(report(out)["warnings"])
    with pytest.raises(SystemExit, match="three axis codes"):
        run(nnunet_folder, scan, orientation="LRS")


def test_a_model_that_learnt_every_flip_warns_only_of_another_axis_order(folder, scan, run):
    for path in folder.glob("fold_*/*.pth"):
        torch.save(torch.load(path, weights_only=False) | {"inference_allowed_mirroring_axes": (0, 1, 2)}, path)
    assert "orientation" not in " ".join(report(run(folder, scan, mirroring=False))["warnings"])
    nib.save(nib.load(scan).as_reoriented([[1, 1], [0, 1], [2, 1]]), scan)
    assert "stored as ARS" in report(run(folder, scan, out="turned", mirroring=False))["warnings"][0]


def test_its_postprocessing_is_applied_and_is_a_prior(folder, scan, run):
    save(scan, np.concatenate([voxels(scan), voxels(scan)[:, :, :6]], 2), nib.load(scan).affine)
    before, steps = mask(run(folder, scan, out="before")), [[1, 2, 3], 2]
    (cross := folder / "crossval_results_folds_0_1").mkdir()
    content = {"postprocessing_fns": [remove_all_but_largest_component_from_segmentation.__name__] * 2}
    (cross / "postprocessing.json").write_text(
        json.dumps(content | {"postprocessing_kwargs": [{"labels_or_regions": step} for step in steps]})
    )
    expected = before
    for step in steps:
        expected = remove_all_but_largest_component_from_segmentation(expected, step)
    assert not np.array_equal(expected, before)
    assert np.array_equal(mask(run(folder, scan)), expected)
    assert [structure.one_piece for structure in load_model(folder).card.structures] == [None, True, None]


def test_priors_come_from_its_validation_or_from_labels(folder, source_site, scan, run, tmp_path):
    (folder / "fold_0" / "validation").mkdir()
    counts = [{"metrics": {"1": {"n_ref": n}, "2": {"n_ref": n - 100}}} for n in (100, 1000, 10_000, 1000)]
    (folder / "fold_0" / "validation" / "summary.json").write_text(json.dumps({"metric_per_case": counts}))
    wall, cavity, side = load_model(folder).card.structures
    assert np.exp(wall.log_size_mean) == pytest.approx([1000 * 2 * 2 * 8])
    assert (wall.always, cavity.always, side.log_size_mean) == (True, False, None)
    priors(folder, source_site, tmp_path / "priors.json")
    areas = np.concatenate([4 * (voxels(path) == 2).sum((0, 1)) for path in source_site.glob("labels/*")])
    used = report(run(folder, scan, "ttas_r", steps=1, priors=tmp_path / "priors.json"))["priors"]["cavity"]
    assert used == {"area_mm2": pytest.approx(areas[areas > 0].mean(), abs=0.1), "source": "labels"}


def test_ignored_voxels_are_left_out_of_the_metrics_and_the_tags(folder, source_site, run, tmp_path):
    edit(folder / "dataset.json", lambda dataset: dataset["labels"].update(ignore=4))
    truth = voxels(scan_path(source_site, kind="labels")).copy()
    truth[:, :, 4:7] = 4
    out = run(
        folder, scan_path(source_site), "ttas_r", steps=1, tags="labels", labels_dir=save(tmp_path / "l.nii.gz", truth)
    )
    assert float(rows(out / "metrics.csv")[1]["dice"]) == pytest.approx(
        dice((mask(out) == 2) & (truth < 4), truth == 2), abs=1e-5
    )
    assert len(report(out)["tags"]["cavity"]["slices"]) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p["configurations"]["3d_fullres"].update(previous_stage="3d_lowres"), "'3d_fullres' is a cascade"),
        (lambda p: architecture(p).update(network_class_name="my.models.PlainConvUNet"), "network 'my.models.Plain"),
        (lambda p: architecture(p)["arch_kwargs"].update(nonlin="os.system"), "layer 'os.system'"),
        (lambda p: architecture(p)["arch_kwargs"].update(features_per_stage=4), "its trainer, nnUNetTrainer, built"),
        (lambda p: p["configurations"]["3d_fullres"].update(preprocessor_name="Mine"), "preprocessor 'Mine'"),
        (lambda p: p["configurations"]["3d_fullres"].update(resampling_fn_data="mine"), "resampling function 'mine'"),
        (lambda p: p.update(image_reader_writer="NaturalImage2DIO"), "2D photographs"),
        (lambda p: p.pop("configurations"), "is damaged"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(change, message, folder):
    edit(folder / "plans.json", change)
    with pytest.raises(InputError, match=re.escape(message)):
        load_model(folder)


def test_a_checkpoint_cannot_run_code(folder, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"network_weights": {}, "init_args": Payload()}, folder / "fold_1" / "checkpoint_final.pth")
    with pytest.raises(InputError, match="pickled code"):
        load_model(folder)
    assert not (tmp_path / "ran").exists()


def test_a_near_miss_of_the_folder_says_what_to_pass(nnunet_folder, checkpoint, sigmoid_bundle, monkeypatch):
    for path, message in {
        nnunet_folder / "fold_1": "with --folds 1",
        nnunet_folder / "fold_1" / "checkpoint_final.pth": "Pass the model's folder",
        nnunet_folder.parent: nnunet_folder.name,
        sigmoid_bundle: "--source_bundle",
    }.items():
        with pytest.raises(InputError, match=message):
            load_model(path)
    with pytest.raises(InputError, match="folds is only for an nnU-Net"):
        load_model(checkpoint, folds=0)
    monkeypatch.setitem(sys.modules, "nnunetv2.utilities.plans_handling.plans_handler", None)
    with pytest.raises(InputError, match=re.escape("pip install tta-bundles[nnunet]")):
        load_model(nnunet_folder)


def test_training_leaves_a_folder_that_nnunet_still_reads_and_never_writes_over_a_model(
    folder, source_site, scan, tmp_path
):
    settings = {"checkpoint": folder, "dataset_dir": source_site, "epochs": 1, "train#trainer#epoch_length": 1}
    run_bundle("latent_clone", "train", output_dir=(out := tmp_path / "vae"), orientation="RAS", **settings)
    assert np.array_equal(*(nnunet.predict(model, [scan], tmp_path / "mask") for model in (folder, out)))
    assert load_model(out).card.orientation == "RAS"
    run_bundle("latent_clone", "train", output_dir=out, folds=1, overwrite=True, **settings)
    assert load_model(out).card.folds == ["fold_1"]
    for target, message in {folder: "never changed", shutil.copytree(folder, tmp_path / "other"): "in the way"}.items():
        with pytest.raises(SystemExit, match=message):
            run_bundle("latent_clone", "train", output_dir=target, overwrite=True, **settings)


@pytest.mark.parametrize(("patch", "batch"), [([8, 32, 32], 4), ([64, 128, 128], 2), ([160, 160, 160], 1)])
def test_large_windows_pass_one_at_a_time(patch, batch, nnunet_folder):
    card = load_model(nnunet_folder).card
    plans = copy.deepcopy(card.plans)
    plans["configurations"]["3d_fullres"]["patch_size"] = patch
    assert replace(card, plans=plans).tiling.batch == batch
