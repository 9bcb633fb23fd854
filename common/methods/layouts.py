"""Find how a scan's slices should be turned or mirrored, where its header does not say, or is wrong."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.geometry import Slicing
from ..data.voxel_set import VoxelSet
from ..engine.scan import Scan
from ..models.prediction import Prediction, Region
from .results import Case

MARGIN = 0.02  # of quality, by which a layout must beat the stored one


@dataclass(frozen=True)
class Layout:
    """Rows and columns swapped, and then each reversed or not."""

    swap: bool = False
    rows: bool = False
    columns: bool = False

    @property
    def slicing(self) -> Slicing:
        return Slicing((0, 2, 1) if self.swap else (0, 1, 2), (1, 1 - 2 * self.rows, 1 - 2 * self.columns))

    def __str__(self) -> str:
        if (self.swap + self.rows + self.columns) % 2:
            return "mirrored"
        return "turned by 90°" if self.swap else "turned by 180°" if self.rows else "as stored"

    def apply(self, scan: Scan) -> Scan:
        return scan.moved(
            self.slicing.apply(scan.slices.transpose(0, 1)).transpose(0, 1), self.slicing.matrix(scan.shape)
        )

    def undo(self, slices: Tensor) -> Tensor:
        """Of (..., rows, columns)."""
        flips = [axis for axis, reversed_ in ((-2, self.rows), (-1, self.columns)) if reversed_]
        slices = slices.flip(flips) if flips else slices
        return slices.transpose(-1, -2) if self.swap else slices

    def restore_voxels(self, voxels: VoxelSet) -> tuple[VoxelSet, np.ndarray]:
        """In the stored layout, and the order that they are then in."""
        shown = self.undo(torch.arange(voxels.plane).view(voxels.shape[1:]))
        pixels = voxels.index % voxels.plane
        index = voxels.index - pixels + shown.flatten().argsort().int().numpy()[pixels]
        order = index.argsort()
        return VoxelSet((voxels.shape[0], *shown.shape), index[order]), order

    def restore(self, prediction: Prediction) -> Prediction:
        if self == Layout():
            return prediction
        regions = {}
        for k, region in prediction.regions.items():
            voxels, order = self.restore_voxels(region.voxels)
            regions[k] = Region(voxels, region.logits[order], region.probs[order], region.wins[order])
        return Prediction(voxels.shape, regions, prediction.overlapping)


def layouts(scan: Scan) -> list[Layout]:
    """As stored first. Rows and columns can change places only if they are equally far apart."""
    square = math.isclose(scan.spacing[1], scan.spacing[2], rel_tol=0.05)
    return list(itertools.starmap(Layout, itertools.product((False, True)[: 1 + square], (False, True), (False, True))))


def best_layout(case: Case) -> tuple[Layout, list[str]]:
    """For a scan whose header gives none: the one whose unadapted mask has the best quality. Also what to say of it."""
    options = layouts(case.scan)
    scores = [case.verdict.quality + MARGIN, *(case.showing(o.apply(case.scan)).verdict.quality for o in options[1:])]
    best = options[int(np.argmax(scores))]
    note = f"The header gives no orientation, so the slices were tried in each layout, and the best was kept ({best})."
    return best, [f"{note} Left and right are unknown."]
