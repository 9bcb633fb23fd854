"""Synthetic subjects for the demo and the tests: a heart-like phantom, seen by two made-up scanners."""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

LABELS = {0: "background", 1: "synthetic wall", 2: "synthetic cavity", 3: "synthetic side chamber"}
SHAPE, SPACING = (64, 64, 12), (2.0, 2.0, 8.0)


@dataclass(frozen=True)
class Scanner:
    """The brightness of each of `LABELS`, and the noise's standard deviation."""

    brightness: tuple[float, float, float, float]
    noise: float


SOURCE = Scanner(brightness=(0.45, 0.15, 1.0, 0.8), noise=0.03)
TARGET = Scanner(brightness=(0.15, 0.05, 1.0, 0.6), noise=0.08)


def make_subject(rng: np.random.Generator, scanner: Scanner) -> tuple[np.ndarray, np.ndarray]:
    """An image and its label. The first and last slices hold no structure."""
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, size) for size in SHAPE), indexing="ij")
    (x0, y0), radius = rng.uniform(-0.1, 0.1, 2), rng.uniform(0.3, 0.4)
    taper = np.sqrt(np.clip(1 - (z / rng.uniform(0.75, 0.9)) ** 4, 1e-9, None))
    main = np.hypot(x - x0 - 0.12, (y - y0) * rng.uniform(0.9, 1.1)) / (radius * taper)
    side = np.hypot(x - x0 + 0.25, (y - y0) / 1.3) / (0.85 * radius * taper)
    label = np.select([taper < 0.1, main < 0.62, main < 1, side < 1], [0, 2, 1, 3], 0)

    texture = ndimage.gaussian_filter(rng.normal(size=SHAPE), (2.5, 2.5, 0))
    image = np.take(scanner.brightness, label) + 0.06 * texture / texture.std() * (label == 0)
    image = ndimage.gaussian_filter(image, (0.5, 0.5, 0)) + rng.normal(0, scanner.noise, SHAPE)
    return (1000 * image.clip(0)).astype(np.int16), label.astype(np.uint8)


def write_site(folder: Path, scanner: Scanner, *, subjects: int, seed: int) -> Path:
    """Write `images/`, `labels/` and `dataset.json`."""
    rng = np.random.default_rng(seed)
    for n in range(subjects):
        for kind, voxels in zip(("images", "labels"), make_subject(rng, scanner), strict=True):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nib.save(nib.Nifti1Image(voxels, np.diag([*SPACING, 1])), folder / kind / f"synthetic_{n:02}.nii.gz")
    (folder / "dataset.json").write_text(json.dumps({"description": "Synthetic: not real scans", "labels": LABELS}))
    return folder
