"""Whole commands of the tools that users already run, beside ours, on the same models and scans.

    python -m tests.benchmarks.rivals DATA MODELS WORK [--only prostate,abdomen,deep,large,bundle,tile,rounding]

DATA holds the cohorts of docs/results.md, and MODELS an nnU-Net folder each in `prostate` and `abdomen`. Run it on an
idle machine: nnU-Net takes every core, and is many times slower beside another job.
"""

import json
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import fire
import numpy as np
import torch
from monai.utils import ensure_tuple

from common import load_network, make_inferer
from common.engine import runner
from common.engine.kernels import quicken
from common.engine.precision import forward
from common.workflows.launcher import keep_freed_memory

from .. import nnunet
from ..support import dice, mask, volume, voxels
from . import stock
from .measure import DEVICE, clock, command_line, hardware, head, line, process, size, stretched

PREDICT = Path(sys.executable).with_name("nnUNetv2_predict_from_modelfolder")
USUAL_SIZE = {  # what nnU-Net plans for a whole-body CT: 31 M parameters
    "n_stages": 6,
    "features_per_stage": [32, 64, 128, 256, 320, 320],
    "kernel_sizes": [[3] * 3] * 6,
    "strides": [[1] * 3] + [[2] * 3] * 5,
    "n_conv_per_stage": 2,
    "n_conv_per_stage_decoder": 2,
}
PATCH = 128
CASES = "prostate", "abdomen", "deep", "large", "bundle"
RUNNABLE = {
    "dataset": {"_target_": "Dataset", "data": "$[{'image': f} for f in @datalist]", "transform": "@preprocessing"},
    "evaluator": {
        "_target_": "SupervisedEvaluator",
        "device": "@device",
        "val_data_loader": {"_target_": "DataLoader", "dataset": "@dataset"},
        "network": "@network",
        "inferer": "@inferer",
        "postprocessing": {
            "_target_": "Compose",
            "transforms": [
                "@postprocessing",
                {"_target_": "SaveImaged", "keys": "pred", "output_dir": "@output_dir", "output_postfix": "seg"},
            ],
        },
        "val_handlers": "@handlers",
    },
    "run": ["$@evaluator.run()"],
}


def large_model(small, folder):
    plans, dataset = (json.loads((small / name).read_text()) for name in ("plans.json", "dataset.json"))
    entries = plans["configurations"]["3d_fullres"]
    entries |= {"patch_size": [PATCH] * 3, "spacing": [1.5] * 3}
    entries["architecture"]["arch_kwargs"] |= USUAL_SIZE
    torch.manual_seed(0)
    return nnunet.write_model(folder, plans, dataset, "3d_fullres", {"all": nnunet.build(plans, dataset, "3d_fullres")})


def agreement(mask, reference):
    return [dice(mask == k, reference == k) for k in np.unique(reference) if k]


def ours(name, scans, theirs, their_masks, folder, methods, **model):
    """A row. The masks' agreement is the Dice of the class and scan on which they agree least."""
    runs = [
        command_line(method, dataset_dir=scans[0].parent, output_dir=folder / method, **model) for method in methods
    ]
    pairs = [(mask(folder / "no_adap", s.name.removesuffix(".nii.gz")), their_masks(s)) for s in scans]
    least = min(score for pair in pairs for score in agreement(*pair))
    (plain, peak), adapted = runs[0], [runs[1][0], runs[1][0] / theirs[0]] if len(runs) > 1 else ["", ""]
    line(name, theirs[0], plain, theirs[0] / plain, f"{least:.4f}", *adapted, theirs[1], peak)


def against_nnunet(name, model, scans, folder, methods=("no_adap", "auto")):
    (folder / "renamed").mkdir()
    for scan in scans:
        shutil.copyfile(scan, folder / "renamed" / scan.name.replace(".nii.gz", "_0000.nii.gz"))
    options = "-m", model, "-f", "all", "-device", DEVICE.type, "-i", folder / "renamed", "-o", folder / "theirs"
    theirs = process(PREDICT, *options)
    ours(name, scans, theirs, lambda scan: voxels(folder / "theirs" / scan.name), folder, methods, checkpoint=model)


def against_bundle(name, bundle, scans, folder):
    (extra := folder / "runnable.json").write_text(json.dumps(RUNNABLE))
    files = [str(bundle / "configs/inference.json"), str(extra)]
    options = "--bundle_root", bundle, "--dataset_dir", scans[0].parent, "--output_dir", folder / "theirs"
    theirs = process("-m", "monai.bundle", "run", "--config_file", files, *options)

    def their_masks(scan):
        return mask(folder / "theirs", scan.name.removesuffix(".nii.gz"))

    ours(name, scans, theirs, their_masks, folder, ("no_adap", "auto"), source_bundle=bundle)


def measure(case, data, models, work, folder):
    (prostate,), (abdomen,) = ((models / task).iterdir() for task in ("prostate", "abdomen"))
    pelvis, belly = (sorted((data / name).glob("images/*")) for name in ("prostate/bidmc_test", "abdomen/mr_test"))
    ct, path = min(data.glob("abdomen/ct_test/images/*")), folder / "scans/scan.nii.gz"
    if case == "prostate":
        against_nnunet(f"Prostate nnU-Net, {len(pelvis)} BIDMC scans", prostate, pelvis, folder)
    elif case == "abdomen":
        against_nnunet(f"Abdomen nnU-Net, {len(belly)} MR scans", abdomen, belly, folder)
    elif case == "deep":
        shape = (512, 512, 300)
        against_nnunet(f"Abdomen nnU-Net, a CT of {size(shape)}", abdomen, [stretched(ct, shape, path)], folder)
    elif case == "large":
        scans = [stretched(ct, (PATCH, PATCH, PATCH * 3 // 2), path, [1.5] * 3)]
        against_nnunet("Untrained 31 M nnU-Net, two tiles", large_model(abdomen, folder), scans, folder, ["no_adap"])
    else:
        with redirect_stdout(sys.stderr):
            bundle = stock.trained(data, work, "unet_instance_softmax")
        against_bundle(f"Prostate bundle, {len(pelvis)} BIDMC scans", bundle, pelvis, folder)


def tile(models):
    """One pass as nnU-Net makes it, and as we do. The better of two, since the first also picks the kernels."""
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        (network,) = load_network(large_model(next((models / "abdomen").iterdir()), Path(folder))).eval().members()
    window = torch.randn(1, 1, *[PATCH] * 3, device=DEVICE)

    def best(work):
        return min(clock(lambda: float(work()[0, 0, 0, 0, 0])) for _ in range(2))

    with torch.no_grad():
        with torch.autocast(DEVICE.type, enabled=DEVICE.type == "cuda"):
            theirs = best(lambda: network.to(DEVICE)(window))
        quicken(network)
        seconds = best(lambda: forward(network, window, tuned=True))
    head(f"One tile of {PATCH}³, with the same allocator settings", "Parameters", "Theirs s", "Ours s", "Times as fast")
    line(f"{sum(p.numel() for p in network.parameters()) / 1e6:.0f} M", theirs, seconds, theirs / seconds)


def rounding(data, models):
    """The shared models are too small to be run in 16 bits, so here they are made to."""
    head("16 bits against float32, by class and scan", "Cohort", "Mean Dice", "Least")
    for cohort in ("abdomen/ct_test", "abdomen/mr_test", "prostate/bidmc_test"):
        model, scores = load_network(next((models / Path(cohort).parent).iterdir())), []
        for scan in sorted((data / cohort).glob("images/*")):
            inputs = volume(scan, model).to(DEVICE)
            with patch.object(runner, "HEAVY", 0):
                found = [make_inferer("no_adap", profile=name).infer(inputs, model) for name in ("fast", "paper")]
            scores += agreement(*(model.card.to_mask(each.prediction, each.placement) for each in found))
        line(cohort, f"{np.mean(scores):.4f}", f"{min(scores):.4f}")


def main(data, models, work, only=(*CASES, "tile", "rounding")):
    hardware()
    (data, models, work), only = (Path(path).resolve() for path in (data, models, work)), ensure_tuple(only)
    columns = "Theirs s", "`no_adap` s", "Times as fast", "Agreement", "`auto` s", "`auto` / theirs"
    head("Against the model's own tool", "Model and scans", *columns, "Their peak GB", "`no_adap` peak GB")
    for case in filter(only.__contains__, CASES):
        with tempfile.TemporaryDirectory() as folder:
            measure(case, data, models, work, Path(folder))
    if "tile" in only:
        tile(models)
    if "rounding" in only:
        rounding(data, models)


if __name__ == "__main__":
    fire.Fire(main)
