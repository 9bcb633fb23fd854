"""Helpers that several test files share."""

import csv
import json

import nibabel as nib
import numpy as np
from monai.bundle import ConfigParser

from common import LoadScand, ToModelGridd
from common.catalog import BUNDLES

FIRST, SECOND = "synthetic_00", "synthetic_01"


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, np.diag([2.0, 2, 8, 1]) if affine is None else affine), path)
    return path


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def scan_path(site, name=FIRST, kind="images"):
    return site / kind / f"{name}.nii.gz"


def mask(out, name=FIRST):
    return voxels(out / name / f"{name}_seg.nii.gz")


def report(out, name=FIRST):
    return json.loads((out / name / f"{name}_report.json").read_text())


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def dice(a, b):
    """Mean over the non-zero values of `b`."""
    return np.mean([2 * ((a == k) & (b == k)).sum() / ((a == k).sum() + (b == k).sum()) for k in np.unique(b[b > 0])])


def volume(path, model):
    """A scan as an inferer takes it."""
    return ToModelGridd("image", model.card)(LoadScand("image")({"image": path}))["image"][None]


def inferer(bundle, **settings):
    parser = ConfigParser()
    parser.read_config(BUNDLES / bundle / "configs" / "inference.yaml")
    parser.update(settings)
    return parser.get_parsed_content("inferer")
