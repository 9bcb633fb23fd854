"""Bring a prediction onto its scan's own grid, a few slices at a time and only for the classes that are there."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.placement import Placement
from ..data.resampling import between, reach, resample
from ..shape import Box, box_shape, enclosing, relative, shared, whole
from .prediction import Prediction, activate

SLAB_VOXELS = 2**20


@dataclass(frozen=True)
class Restoration:
    """`as_logits` interpolates logits, as nnU-Net does, and not probabilities."""

    prediction: Prediction
    placement: Placement
    as_logits: bool

    def mask(self, codes: Sequence[int], order: Sequence[int], box: Box | None = None) -> np.ndarray:
        """Each voxel's class, as its code, in the whole file or a box of it.

        Args:
            order: in which overlapping classes are painted.
        """
        box, table = box or whole(self.placement.shape), np.array(codes, np.min_scalar_type(max(codes)))
        mask = np.zeros(box_shape(box), table.dtype, order="F")  # as files store it
        overlapping, bar = self.prediction.overlapping, 0 if self.as_logits else 0.5
        for target, source, scores, reaches in self._slabs(box):
            place = mask[relative(target, box)]
            best = None if overlapping else self._resample(scores[:1], source, target)[0].clone()
            for k in filter(reaches.__contains__, order if overlapping else reaches):
                n, own = 1 + list(reaches).index(k), relative(reaches[k], target)
                score = self._resample(scores[n : n + 1], source, reaches[k])[0]
                np.copyto(place[own], table[k], where=(score > (bar if best is None else best[own])).numpy())
                if best is not None:
                    best[own].clamp_(min=score)
        return mask

    def probabilities(self, box: Box | None = None) -> Tensor:
        """Dense, with the background first."""
        box = box or whole(self.placement.shape)
        probs = torch.zeros(1 + len(self.prediction.regions), *box_shape(box))
        probs[0] = 1
        overlapping = self.prediction.overlapping
        for target, source, scores, reaches in self._slabs(box):
            scores, (x, y, z) = self._resample(scores, source, target), relative(target, box)
            probs[[0, *reaches], x, y, z] = activate(scores, 0, overlapping=overlapping) if self.as_logits else scores
        return probs

    def _resample(self, scores: Tensor, source: Box, target: Box) -> Tensor:
        matrix, nearest = self.placement.to_slices, [self.placement.order.index(a) for a in self.placement.nearest]
        needed = shared(source, reach(matrix, target, self.prediction.shape)) or source
        slices, rows, columns = relative(needed, source)
        return resample(scores[:, slices, rows, columns], between(matrix, target, needed), box_shape(target), nearest)

    def _slabs(self, box: Box) -> Iterator[tuple[Box, Box, Tensor, dict[int, Box]]]:
        """A part of the box, the grid's voxels that it draws on, their scores, and where in it each class is possible.

        The scores are the background's and those classes'.
        """
        matrix, axis, shape = self.placement.to_slices, self.placement.file_axis, self.prediction.shape
        if not (inner := shared(box, self.placement.kept)):
            return
        voxels = max(math.prod(box_shape(inner)), math.prod(box_shape(reach(matrix, inner, shape))))
        depth = max(1, SLAB_VOXELS * box_shape(inner)[axis] // voxels)
        for first in range(inner[axis].start, inner[axis].stop, depth):
            slab = (*inner[:axis], slice(first, min(first + depth, inner[axis].stop)), *inner[axis + 1 :])
            slices, reaches = reach(matrix, slab, shape)[0], {}
            for k, region in self.prediction.regions.items():
                if len(part := region.voxels[region.voxels.within(slices)]):
                    occupied = (slice(0, shape[0]), *part.box[1:])
                    if own := shared(slab, _touched(matrix, occupied, shape, self.placement.shape)):
                        reaches[k] = own
            if reaches:
                source = reach(matrix, target := enclosing(reaches.values()), shape)
                scores = self.prediction.logits(source, list(reaches))
                scores = scores if self.as_logits else activate(scores, 0, overlapping=self.prediction.overlapping)
                yield target, source, scores, reaches


def _touched(matrix: np.ndarray, box: Box, grid: tuple[int, ...], file: tuple[int, ...]) -> Box:
    """The file's voxels that draw on a box of the grid. At the grid's faces, those beyond it do too."""
    spans = (slice(s.start - n * (s.start == 0), s.stop + n * (s.stop == n)) for s, n in zip(box, grid, strict=True))
    return reach(np.linalg.inv(matrix), tuple(spans), file, margin=1)
