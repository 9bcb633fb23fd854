"""Measure the peak memory of whole `ttas_rc` commands, on synthetic scans.

python -m tests.benchmarks.memory
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from common.catalog import BUNDLES, run_bundle
from common.data.synthetic import SOURCE, make_subject

from ..support import save
from .results import head, line


def write_ct(folder, name, shape, seed=0):
    """A phantom in Hounsfield units with five classes, 256 mm across."""
    image, label = make_subject(np.random.default_rng(seed), SOURCE)
    label[:8, :8] = 4
    index = np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, image.shape, strict=True)))
    affine = np.diag([256 / shape[0], 256 / shape[1], 96 / shape[2], 1])
    save(folder / "images" / f"{name}.nii.gz", image[index] - np.int16(700), affine)
    save(folder / "labels" / f"{name}.nii.gz", label[index], affine)


def measure(name, work, subjects, shape, *options):
    site = work / name.replace(" ", "_")
    for n in range(subjects):
        write_ct(site, n, shape)
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", BUNDLES / "ttas_rc/configs/inference.yaml"]
    command += ["--checkpoint", work / "model.pt", "--dataset_dir", site, "--output_dir", site / "out", *options]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    line(
        name, subjects, " × ".join(map(str, shape)), f"{usage.ru_maxrss * 1024 / 1e9:.2f}", time.perf_counter() - start
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        write_ct(work / "train", 0, (128, 128, 12))
        run_bundle("no_adap", "train", dataset_dir=work / "train", output_dir=work, epochs=1)
        head("Run", "Subjects", "Voxels", "Peak GB", "Seconds")
        measure("One scan", work, 1, (384, 384, 24))
        measure("Paper profile", work, 1, (384, 384, 24), "--profile", "paper", "--steps", "20")
        measure("Small cohort", work, 10, (256, 256, 12), "--steps", "4")
        measure("Large cohort", work, 100, (256, 256, 12), "--steps", "4")
        measure("Large CT", work, 2, (512, 512, 400), "--labels_dir", work / "Large_CT")
