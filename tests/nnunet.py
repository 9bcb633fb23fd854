"""Plan tiny models with nnU-Net's own planner, train them briefly, and predict with its own predictor.

Nothing here uses this project.
"""

import json
import os
import shutil
from multiprocessing.pool import ThreadPool
from types import SimpleNamespace
from unittest.mock import patch

import nibabel as nib
import numpy as np
import torch
from monai.losses import DiceCELoss, DiceFocalLoss
from nnunetv2.experiment_planning.dataset_fingerprint.fingerprint_extractor import DatasetFingerprintExtractor
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.experiment_planning.experiment_planners.residual_unets.residual_encoder_unet_planners import (
    ResEncUNetPlanner,
)
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

LABELS = {"background": 0, "wall": 1, "cavity": 2, "side": 3}
NAME = "Dataset001_Tiny"
BFLOAT16 = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def plan(folder, cases, *, residual=False, **dataset):
    """The plans and the dataset.json for cases of ([a file per channel], label)."""
    raw = folder / "raw" / NAME
    for kind in ("imagesTr", "labelsTr"):
        (raw / kind).mkdir(parents=True)
    for n, (channels, label) in enumerate(cases):
        shutil.copyfile(label, raw / "labelsTr" / f"case{n}.nii.gz")
        for c, channel in enumerate(channels):
            shutil.copyfile(channel, raw / "imagesTr" / f"case{n}_{c:04}.nii.gz")
    usual = {"channel_names": {"0": "MR"}, "labels": LABELS, "numTraining": len(cases), "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(usual | dataset))
    paths = {"nnUNet_raw": str(folder / "raw"), "nnUNet_preprocessed": str(folder / "preprocessed")}
    with (
        patch.dict(os.environ, paths),
        patch("multiprocessing.get_context", lambda _: SimpleNamespace(Pool=ThreadPool)),
    ):
        extractor = DatasetFingerprintExtractor(NAME, 1)
        extractor.num_foreground_voxels_for_intensitystats = 10_000
        extractor.run()
        planner = (ResEncUNetPlanner if residual else ExperimentPlanner)(NAME, gpu_memory_target_in_gb=8)
        planner.UNet_base_num_features, planner.UNet_max_features_2d, planner.UNet_max_features_3d = 8, 16, 16
        planner.UNet_blocks_per_stage_encoder, planner.UNet_featuremap_min_edge_length = (2, *[1] * 9), 12
        planner.plan_experiment()
    plans = folder / "preprocessed" / NAME / f"{planner.plans_identifier}.json"
    return json.loads(plans.read_text()), usual | dataset


def build(plans, dataset, configuration):
    manager = PlansManager(plans)
    chosen, heads = manager.get_configuration(configuration), manager.get_label_manager(dataset).num_segmentation_heads
    names = chosen.network_arch_class_name, chosen.network_arch_init_kwargs, chosen.network_arch_init_kwargs_req_import
    return get_network_from_plans(*names, len(dataset["channel_names"]), heads, deep_supervision=False)


def train(plans, dataset, configuration, cases, *, steps, seed=0, rate=0.02, flips=(), jitter=0.0):
    """A network after some steps on random patches, a third of them around the foreground."""
    torch.manual_seed(seed)
    manager, rng = PlansManager(plans), np.random.default_rng(seed)
    chosen, labels = manager.get_configuration(configuration), manager.get_label_manager(dataset)
    size, volumes = np.array([1, *chosen.patch_size][-3:]), []
    for channels, label in cases:
        data, seg, _ = DefaultPreprocessor(False).run_case(
            list(map(str, channels)), str(label), manager, chosen, dataset
        )
        both = np.concatenate([data, seg.clip(0)])
        volumes.append(np.pad(both, [(0, 0), *((0, n) for n in (size - both.shape[1:]).clip(0))]))
    inside = [np.argwhere(volume[-1]) for volume in volumes]

    def draw():
        volume, voxels = volumes[n := rng.integers(len(volumes))], inside[n]
        centre = rng.choice(voxels) if rng.random() < 1 / 3 else rng.integers(volume.shape[1:])
        start = (centre - size // 2).clip(0, volume.shape[1:] - size)
        window = volume[(slice(None), *map(slice, start, start + size))].reshape(-1, *chosen.patch_size)
        window = np.flip(window, [1 + axis for axis in flips if rng.random() < 0.5]).copy()
        window[:-1] = window[:-1] * np.exp(rng.uniform(-jitter, jitter)) + rng.uniform(-jitter, jitter)
        return window

    network = build(plans, dataset, configuration)
    loss = (
        DiceFocalLoss(sigmoid=True, gamma=0)
        if labels.has_regions
        else DiceCELoss(to_onehot_y=True, softmax=True, batch=True)
    )
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, steps)
    for _ in range(steps):
        batch = torch.from_numpy(np.stack([draw() for _ in range(8 if size[0] == 1 else 2)]))
        images, truth = batch[:, :-1], batch[:, -1:]
        if labels.has_regions:
            truth = torch.cat([torch.isin(truth, torch.tensor(region)) for region in labels.foreground_regions], 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=BFLOAT16):
            logits = network(images)
        optimizer.zero_grad()
        loss(logits.float(), truth.float()).backward()
        optimizer.step()
        schedule.step()
    return network


def write_model(folder, plans, dataset, configuration, folds, *, mirrors=None, trainer="nnUNetTrainer"):
    """As nnU-Net's trainer leaves it, with numpy's numbers in its log. `folds` are networks by number, or `all`."""
    folder = folder / f"{trainer}__{plans['plans_name']}__{configuration}"
    for fold, network in folds.items():
        (folder / f"fold_{fold}").mkdir(parents=True)
        checkpoint = {
            "network_weights": network.state_dict(),
            "logging": {"mean_fg_dice": [np.float32(0.5), np.float64(0.6)]},
            "init_args": {"configuration": configuration, "fold": fold, "device": torch.device("cpu")},
            "trainer_name": trainer,
            "inference_allowed_mirroring_axes": mirrors,
        }
        torch.save(checkpoint, folder / f"fold_{fold}" / "checkpoint_final.pth")
    (folder / "plans.json").write_text(json.dumps(plans))
    (folder / "dataset.json").write_text(json.dumps(dataset))
    return folder


def predict(folder, channels, output, *, folds=None, mirroring=True):
    """The mask that `nnUNetv2_predict` writes for a scan's files."""
    predictor = nnUNetPredictor(use_mirroring=mirroring, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), folds)
    files = [list(map(str, channels))]
    predictor.predict_from_files_sequential(files, [str(output)], overwrite=True)
    return np.asarray(nib.load(f"{output}.nii.gz").dataobj)
