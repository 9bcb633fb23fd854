"""Peak memory and time of whole commands on a large scan, on the model's own full-size grid.

    python -m tests.benchmarks.memory [--classes 15,105] [--slices 300] [--kinds anatomy,noise] [--methods auto]

`anatomy` is a bundle that segments a phantom of ellipsoids perfectly, in windows of 96³; `auto` is made to take its
whole path on it. `noise` is an untrained nnU-Net with windows of 128³, whose classes are scattered over the scan.
"""

import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import fire
import numpy as np
import torch
from monai.utils import ensure_tuple

from common.data.synthetic import SOURCE, write_site

from .. import nnunet
from ..scenes import Reader
from ..support import mask, save
from ..zoo import preprocessing, write_bundle
from .measure import command_line, head, line

PLANE, SPACING = 512, 1.0


def phantom(classes, slices):
    """Every class is an ellipsoid in a cell of its own. Together they fill about a fifth of the scan."""
    labels, cells = np.zeros((PLANE, PLANE, slices), np.int16), int(np.ceil(classes ** (1 / 3)))
    size = np.array(labels.shape) // cells
    inside = sum(np.linspace(-1, 1, n).reshape([-1] + [1] * (2 - a)) ** 2 for a, n in enumerate(size)) < 0.65
    for k, cell in zip(range(1, classes + 1), np.ndindex(cells, cells, cells), strict=False):
        labels[tuple(map(slice, size * cell, size * cell + size))][inside] = k
    return labels


def anatomy(folder, classes):
    bundle = write_bundle(
        folder / "bundle",
        network={"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": classes + 1, "kernel_size": 1},
        weights=Reader(classes).conv.state_dict(),
        transforms=preprocessing([SPACING] * 3)[:-1],
        inferer={"_target_": "SlidingWindowInferer", "roi_size": [96] * 3, "sw_batch_size": 4, "mode": "gaussian"},
        names=["background", *(f"organ {k}" for k in range(1, classes + 1))],
    )
    return {"source_bundle": bundle}


def noise(folder, classes):
    site = write_site(folder / "site", SOURCE, subjects=1, seed=0)
    with redirect_stdout(None):  # the planner prints its plans
        plans, dataset = nnunet.plan(folder, [(list(site.glob("images/*")), next(site.glob("labels/*")))])
    dataset["labels"] = {"background": 0} | {f"organ {k}": k for k in range(1, classes + 1)}
    entries = plans["configurations"]["3d_fullres"]
    entries |= {"patch_size": [128] * 3, "spacing": [SPACING] * 3}
    entries["architecture"]["arch_kwargs"] |= {
        "features_per_stage": 4,
        "n_conv_per_stage": 1,
        "n_conv_per_stage_decoder": 1,
    }
    torch.manual_seed(0)
    folds = {0: nnunet.build(plans, dataset, "3d_fullres")}
    return {"checkpoint": nnunet.write_model(folder, plans, dataset, "3d_fullres", folds)}


def main(classes=(15, 105), slices=300, kinds=("anatomy", "noise"), methods=("no_adap", "auto")):
    head("Whole commands on a large scan", "Model", "Classes", "Voxels", "Method", "Seconds", "Peak GB", "Voxels right")
    for count in ensure_tuple(classes):
        for depth in ensure_tuple(slices):
            for kind in ensure_tuple(kinds):
                with tempfile.TemporaryDirectory() as name:
                    measure(Path(name), kind, count, depth, ensure_tuple(methods))


def measure(folder, kind, classes, slices, methods):
    labels, model = phantom(classes, slices), {"anatomy": anatomy, "noise": noise}[kind](folder, classes)
    grain = np.random.default_rng(0).integers(1, 99, labels.shape, np.int16) if kind == "noise" else 0
    scan = save(folder / "scan.nii.gz", labels + grain, np.diag([SPACING] * 3 + [1]))
    for method in methods:
        forced = {"inferer#tuning#settled": 2} if method == "auto" else {}
        seconds, peak = command_line(method, dataset_dir=scan, output_dir=folder / method, **model, **forced)
        right = f"{100 * np.mean(mask(folder / method, 'scan') == labels):.2f} %" if kind == "anatomy" else ""
        line(kind, classes, f"{PLANE} × {PLANE} × {slices}", f"`{method}`", seconds, peak, right)


if __name__ == "__main__":
    fire.Fire(main)
