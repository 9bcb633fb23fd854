"""Time and memory of whole commands that adapt a model to a site.

    python -m tests.benchmarks.sites DATA MODELS [--only usual,many]

`usual` runs the defaults on 20 real scans. `many` shows whether memory grows with the site: it cuts thin slabs from the
same scans, and spends as little as it can on each.
"""

import itertools
import json
import tempfile
from pathlib import Path

import fire
import nibabel as nib
import numpy as np
from monai.utils import ensure_tuple

from ..support import QUICK_SITE, save, voxels
from .measure import command_line, hardware, head, line

COHORTS = "hk_test", "bidmc_test", "ucl_test", "runmc_test"
USUAL, MANY, SLICES = 20, (50, 500), 6


def slabs(scans, count, folder):
    """From the middle of each scan in turn, with noise of their own."""
    rng = np.random.default_rng(0)
    for n, scan in zip(range(count), itertools.cycle(scans)):
        values = voxels(scan)
        slab = values[..., values.shape[2] // 2 - SLICES // 2 :][..., :SLICES]
        save(folder / f"{n}.nii", slab + rng.integers(4, size=slab.shape, dtype=np.int16), nib.load(scan).affine)
    return folder


def usual(scans, models, folder):
    (datalist := folder / "datalist.json").write_text(json.dumps({"training": [{"image": str(s)} for s in scans]}))
    model = {"checkpoint": next((models / "prostate").iterdir()), "orientation": "LPS"}
    seconds, peak = command_line("auto", "train", dataset_dir=datalist, output_dir=folder / "out", **model)
    line("Prostate nnU-Net, with the defaults", len(scans), seconds / 60, peak)


def many(scans, _, folder):
    for count in MANY:
        paths = {"dataset_dir": slabs(scans, count, folder / str(count)), "output_dir": folder / f"out{count}"}
        seconds, peak = command_line("auto", "train", **paths, **QUICK_SITE | {"epochs": 4})
        line(f"The shipped model on {SLICES} slices, for one short round", count, seconds / 60, peak)


def main(data, models, only=("usual", "many")):
    hardware()
    scans = [scan for name in COHORTS for scan in sorted(Path(data).resolve().glob(f"prostate/{name}/images/*"))]
    head("Adapting to a site", "Model", "Scans", "Minutes", "Peak GB")
    for part in ensure_tuple(only):
        with tempfile.TemporaryDirectory() as folder:
            {"usual": usual, "many": many}[part](scans[:USUAL], Path(models).resolve(), Path(folder))


if __name__ == "__main__":
    fire.Fire(main)
