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
        for place, classes, scores in self._slabs(box):
            if not self.prediction.overlapping:  # `max` is several times faster than `argmax` on the CPU
                mask[place] = table[[0, *classes]][scores.max(0).indices.numpy()]
                continue
            for k in filter(classes.__contains__, order):
                mask[place][scores[1 + classes.index(k)].numpy() > (0 if self.as_logits else 0.5)] = table[k]
        return mask

    def probabilities(self, box: Box | None = None) -> Tensor:
        """Dense, with the background first."""
        box = box or whole(self.placement.shape)
        probs = torch.zeros(1 + len(self.prediction.regions), *box_shape(box))
        probs[0] = 1
        overlapping = self.prediction.overlapping
        for (x, y, z), classes, scores in self._slabs(box):
            probs[[0, *classes], x, y, z] = activate(scores, 0, overlapping=overlapping) if self.as_logits else scores
        return probs

    def _slabs(self, box: Box) -> Iterator[tuple[Box, list[int], Tensor]]:
        """Places in the box, the classes that are possible there, and the scores of the background and of those."""
        matrix, axis, shape = self.placement.to_slices, self.placement.file_axis, self.prediction.shape
        nearest = [self.placement.order.index(a) for a in self.placement.nearest]
        if not (inner := shared(box, self.placement.kept)):
            return
        voxels = max(math.prod(box_shape(inner)), math.prod(box_shape(reach(matrix, inner, shape))))
        depth = max(1, SLAB_VOXELS * box_shape(inner)[axis] // voxels)
        for first in range(inner[axis].start, inner[axis].stop, depth):
            slab = (*inner[:axis], slice(first, min(first + depth, inner[axis].stop)), *inner[axis + 1 :])
            slices = reach(matrix, slab, shape)[0]
            near = {
                k: part for k, r in self.prediction.regions.items() if len(part := r.voxels[r.voxels.within(slices)])
            }
            if not near:
                continue
            occupied = (slice(0, shape[0]), *enclosing(part.box for part in near.values())[1:])
            if not (target := shared(slab, _touched(matrix, occupied, shape, self.placement.shape))):
                continue
            source = reach(matrix, target, shape)
            scores = self.prediction.logits(source, list(near))
            scores = scores if self.as_logits else activate(scores, 0, overlapping=self.prediction.overlapping)
            yield (
                relative(target, box),
                list(near),
                resample(scores, between(matrix, target, source), box_shape(target), nearest),
            )


def _touched(matrix: np.ndarray, box: Box, grid: tuple[int, ...], file: tuple[int, ...]) -> Box:
    """The file's voxels that draw on a box of the grid. At the grid's faces, those beyond it do too."""
    spans = (slice(s.start - n * (s.start == 0), s.stop + n * (s.stop == n)) for s, n in zip(box, grid, strict=True))
    return reach(np.linalg.inv(matrix), tuple(spans), file, margin=1)
