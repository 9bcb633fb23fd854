"""Miniature stand-ins for the papers' data sets, in their own layouts and with their label traps."""

import numpy as np

from ..support import save

HEART_TEST = {"ct": 1003, "mr": 1007}


def phantom(values, seed, *, bright=True):
    """A 32 × 16 × 32 scan with one block per label value."""
    label = np.zeros((32, 16, 32), np.int16)
    for n, value in enumerate(values):
        label[2 + 3 * n : 5 + 3 * n, 4:12, 8:24] = value
    image = np.random.default_rng(seed).normal(200, 20, label.shape) + (150 if bright else -120) * (label > 0)
    return image.astype(np.int16), label


def write(image_path, label_path, values, seed=0, *, offset=0):
    image, label = phantom(values, seed)
    save(image_path, image + np.int16(offset), np.diag([2.0, 2, 2, 1]))
    save(label_path, label, np.diag([2.0, 2, 2, 1]))


def mmwhs(root):
    for modality, test in HEART_TEST.items():
        for number in (1001, 1002, 1004, 1005, 1010, test):
            stem = root / f"{modality}_train" / f"{modality}_train_{number}"
            values = [205, 421 if (modality, number) == ("mr", 1010) else 420, 500, 820, 550, 600, 850]
            paths = (stem.with_name(f"{stem.name}_{kind}.nii.gz") for kind in ("image", "label"))
            write(*paths, values, number, offset=-300 * (modality == "ct"))
    return root


def prostate(root):
    for site, word in {"BMC": "Segmentation", "RUNMC": "segmentation", "HK": "segmentation"}.items():
        for number in (1, 2, 3):
            write(
                root / site / f"Case{number:02}.nii.gz", root / site / f"Case{number:02}_{word}.nii.gz", [1, 2], number
            )
    return root


def brats(root):
    for number in range(6):
        name = f"Brats18_TCIA_{number}_1"
        folder = root / ("HGG" if number % 2 else "LGG") / name
        for sequence in ("t1", "t1ce", "t2", "flair"):
            write(folder / f"{name}_{sequence}.nii.gz", folder / f"{name}_seg.nii.gz", [1, 2, 4], number)
    return root
