"""What a model makes of a scan, in a form whose size follows the anatomy and not classes × voxels."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..data.voxel_set import VoxelSet
from ..shape import Box, box_shape

NEVER = -30.0  # the logit of a class where it is not listed
CHUNK_VOXELS = 2**20


class Odds(NamedTuple):
    """Where a class is possible, and its float32 logit there, less the background's."""

    voxels: VoxelSet
    logits: np.ndarray


@dataclass(frozen=True)
class Region:
    """One class's `Odds`, with its float16 probabilities and whether each voxel is in its mask."""

    voxels: VoxelSet
    logits: np.ndarray
    probs: np.ndarray
    wins: np.ndarray

    @cached_property
    def mask(self) -> VoxelSet:
        return self.voxels if self.wins.all() else self.voxels[self.wins]

    def logits_in(self, box: Box) -> np.ndarray:
        return self.voxels.paint(np.full(box_shape(box), NEVER, np.float32), box, self.logits)


@dataclass(frozen=True)
class Prediction:
    """Class k, from 1, is `regions[k]`, on a grid of (slices, rows, columns).

    Logits are kept one voxel beyond where a class matters, so interpolating them gives what the dense ones would.
    """

    shape: tuple[int, ...]
    regions: dict[int, Region]
    overlapping: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], odds: Mapping[int, Odds], *, overlapping: bool) -> Self:
        if overlapping:
            regions = {
                k: Region(voxels, logits, torch.from_numpy(logits).sigmoid().half().numpy(), logits > 0)
                for k, (voxels, logits) in odds.items()
            }
            return cls(shape, regions, overlapping)
        regions = {
            k: Region(voxels, logits, np.empty(len(logits), np.float16), np.empty(len(logits), bool))
            for k, (voxels, logits) in odds.items()
        }
        depth = max(1, CHUNK_VOXELS // (plane := math.prod(shape[1:])))
        for first in range(0, shape[0], depth):
            _softmax(regions.values(), slice(first, min(first + depth, shape[0])), plane)
        return cls(shape, regions, overlapping)

    @property
    def size(self) -> int:
        """The voxels that it lists."""
        return sum(len(region.voxels) for region in self.regions.values())

    @property
    def masks(self) -> dict[int, VoxelSet]:
        return {k: region.mask for k, region in self.regions.items()}

    def logits(self, box: Box, classes: Sequence[int] | None = None) -> Tensor:
        """Dense (1 + classes, *box) logits, of which the first, the background's, are 0."""
        classes = list(self.regions) if classes is None else classes
        logits = np.full((1 + len(classes), *box_shape(box)), NEVER, np.float32)
        logits[0] = 0
        for channel, k in zip(logits[1:], classes, strict=True):
            self.regions[k].voxels.paint(channel, box, self.regions[k].logits)
        return torch.from_numpy(logits)

    def replacing(self, odds: Mapping[int, Odds]) -> "Prediction":
        """With other odds for some classes. What these give up goes to the background, not to the runner-up."""
        lead = np.zeros(math.prod(self.shape), np.float32)
        for region in () if self.overlapping else (self.regions[k] for k in odds):
            lead[region.mask.index] = region.logits[region.wins]
        merged = {
            k: odds[k] if k in odds else Odds(region.voxels, region.logits - lead[region.voxels.index])
            for k, region in self.regions.items()
        }
        del lead
        return Prediction.of(self.shape, merged, overlapping=self.overlapping)


def _softmax(regions: Iterable[Region], slices: slice, plane: int) -> None:
    """Fill in the probabilities and the masks on some slices."""
    parts = [(region, region.voxels.within(slices)) for region in regions]
    listed = [
        (r, part, r.voxels.index[part].astype(np.intp) - slices.start * plane)
        for r, part in parts
        if part.stop > part.start
    ]
    best = np.zeros((slices.stop - slices.start) * plane, np.float32)
    for region, part, index in listed:
        best[index] = np.maximum(best[index], region.logits[part])
    total, free = np.exp(-best), best > 0
    for region, part, index in listed:
        total[index] += np.exp(region.logits[part] - best[index])
    for region, part, index in listed:
        behind = region.logits[part] - best[index]
        torch.from_numpy(region.probs[part]).copy_(torch.from_numpy(np.exp(behind) / total[index]))
        region.wins[part] = wins = (behind == 0) & free[index]
        free[index[wins]] = False  # of two that tie, the first


def activate(logits: Tensor, dim: int, *, overlapping: bool) -> Tensor:
    """Probabilities from logits with the background's first. Under sigmoids, that is what no class covers."""
    if not overlapping or logits.shape[dim] == 1:
        return logits.softmax(dim)
    classes = logits.narrow(dim, 1, logits.shape[dim] - 1).sigmoid()
    return torch.cat([1 - classes.amax(dim, keepdim=True), classes], dim)
