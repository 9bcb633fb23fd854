"""Small made-up scans, predictions and networks whose right answers are known."""

import numpy as np
import torch
from monai.data import MetaTensor
from torch import nn

from common.data.classes import Structure
from common.data.tally import Tally
from common.data.voxel_set import VoxelSet
from common.engine.scan import Scan
from common.methods.results import Case
from common.models.prediction import Odds, Prediction
from common.models.priors import Prior
from common.quality.second_look import Sighting
from common.shape import whole


def ball(centre, radius, shape=(16, 40, 40)):
    return radius >= np.linalg.norm(np.indices(shape).T - centre, axis=3).T


def volume_of(slices, spacing=2.0):
    """An inferer's input, from (slices, rows, columns) values."""
    voxels = torch.from_numpy(np.asarray(slices, np.float32)).movedim(0, 2)[None, None]
    return MetaTensor(voxels, torch.diag(torch.tensor([spacing] * 3 + [1.0])))


def predicted(*masks):
    """Sure of each class's mask."""
    sets = [VoxelSet.from_box(mask.shape, whole(mask.shape), mask) for mask in masks]
    odds = {k: Odds(voxels, np.full(len(voxels), 20, np.float32)) for k, voxels in enumerate(sets, 1)}
    return Prediction.of(masks[0].shape, odds, overlapping=False)


def sighted(mask):
    """A second look that showed every voxel once, and found this mask."""
    found = Tally.of(mask.shape, index := np.flatnonzero(mask), np.ones(len(index), np.float32))
    return Sighting(found, [(np.ones(len(mask)), np.ones(mask[0].size))])


class _Holder:
    def __init__(self, scan):
        self.scan = scan


def case_of(image, *structures):
    """With no network."""
    priors = {k: Prior(s, "model") for k, s in enumerate(structures or [Structure(1, "ball")], 1)}
    return Case(None, _Holder(Scan.of(volume_of(image))), None, priors)


class Reader(nn.Module):
    """A perfect 3D segmenter of a scan whose intensities are its labels."""

    def __init__(self, classes):
        super().__init__()
        self.conv, codes = nn.Conv3d(1, classes + 1, 1), torch.arange(classes + 1.0)
        self.conv.weight.data, self.conv.bias.data = 20 * codes.view(-1, 1, 1, 1, 1), -10 * codes**2

    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            return self.conv(x.float())


def organs(count, shape=(24, 64, 64)):
    """A label map of balls, numbered from 1, none of which touches a face."""
    labels = np.zeros(shape, np.uint8)
    places = [(z, y, x) for z in (6, 16) for y in range(12, 53, 10) for x in range(12, 53, 10)]
    for k, place in enumerate(places[:count], 1):
        labels[ball(place, 4, shape)] = k
    return labels
