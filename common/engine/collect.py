"""Keep, of dense logits that pass by in slabs, what a `Prediction` needs."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.voxel_set import VoxelSet
from ..models.prediction import Odds, Prediction
from ..shape import Box, absolute, bounding_box, whole, widened
from .tiles import Slab

SMALL = 2**24  # classes × voxels of a scan whose every trace of a class is cheap to keep
FLOORS = 1e-5, 1e-2  # the least odds against the likeliest class that are kept in such a scan, and in any other
CROWD = 1.5  # classes per voxel past which a large scan's logits are noise, and only the likeliest are kept


class NotFiniteError(ArithmeticError):
    """The network gave NaN or infinity."""


class TooLargeError(MemoryError):
    """The prediction would list more voxels than its caller has room for."""


@dataclass
class _Slab:
    box: Box
    logits: Tensor  # (slices, K, rows, columns); under a softmax the background's is first, and else there is none
    lead: Tensor  # of the likeliest class, or 0 under sigmoids
    near: dict[int, np.ndarray]  # by class, where it is possible


def collect(
    sweeps: Iterable[Iterable[Slab]], shape: tuple[int, ...], classes: int, *, overlapping: bool, room: float
) -> Prediction:
    """From the sweeps of `Tiles`, for a number of foreground classes. It may list `room` voxels."""
    floor = math.log(FLOORS[(classes + 1) * math.prod(shape) > SMALL])
    most = math.inf if overlapping else max(CROWD, 2 * SMALL / math.prod(shape))
    found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {k: [] for k in range(1, classes + 1)}
    for sweep in sweeps:
        before = current = None
        for after in itertools.chain((_measure(*slab, floor, overlapping) for slab in sweep), [None]):
            if current:
                for k, (box, keep) in _choose(before, current, after, most).items():
                    logits = current.logits[:, k - overlapping][box]
                    logits = logits if overlapping else logits - current.logits[:, 0][box]
                    found[k].append(
                        (VoxelSet.from_box(shape, absolute(box, current.box), keep).index, logits.cpu().numpy()[keep])
                    )
                    if (room := room - len(found[k][-1][0])) < 0:
                        raise TooLargeError
            before, current = current, after
    return Prediction.of(shape, {k: _join(shape, found.pop(k)) for k in list(found)}, overlapping=overlapping)


def slab_masks(slab: Slab, shape: tuple[int, ...], *, overlapping: bool) -> dict[int, VoxelSet]:
    """The mask of each class that a slab holds."""
    box, logits = slab
    if not logits.sum().isfinite():
        raise NotFiniteError
    if overlapping:
        masks = dict(enumerate((logits > 0).cpu().numpy().swapaxes(0, 1), 1))
    else:
        labels = logits.max(1).indices.short().cpu().numpy()  # `max` is several times faster than `argmax` on the CPU
        masks = {k: labels == k for k in np.flatnonzero(np.bincount(labels.ravel())).tolist() if k}
    return {k: VoxelSet.from_box(shape, box, mask) for k, mask in masks.items() if mask.any()}


def _measure(box: Box, logits: Tensor, floor: float, overlapping: bool) -> _Slab:
    if not logits.sum().isfinite():
        raise NotFiniteError
    lead = logits.new_zeros(()) if overlapping else logits.amax(1)
    near = logits[:, int(not overlapping) :].transpose(0, 1) > lead + floor
    present = near.view(torch.uint8).amax((1, 2, 3)).tolist()  # so that only those classes leave the device
    return _Slab(box, logits, lead, {k: x.contiguous().cpu().numpy() for k, x in enumerate(near, 1) if present[k - 1]})


def _choose(before: _Slab | None, slab: _Slab, after: _Slab | None, most: float) -> dict[int, tuple[Box, np.ndarray]]:
    """By class, a box of the slab, and in it the voxels where the class is possible and those beside them."""
    shape, chosen, count = (len(slab.logits), *slab.logits.shape[2:]), {}, 0
    previous = before.near if before and before.box[0].stop == slab.box[0].start else {}
    following = after.near if after and after.box[0].start == slab.box[0].stop else {}
    for k in slab.near.keys() | previous.keys() | following.keys():
        stack = np.zeros((shape[0] + 2, *shape[1:]), bool)
        stack[0], stack[1:-1] = previous[k][-1] if k in previous else False, slab.near.get(k, False)
        stack[-1] = following[k][0] if k in following else False
        if (stack := stack[:-2] | stack[1:-1] | stack[2:]).any():
            box = widened(bounding_box(stack), 1, shape)
            chosen[k] = box, _grown(stack[box])
            if (count := count + int(np.count_nonzero(chosen[k][1]))) > most * math.prod(shape):
                return {k: (whole(shape), torch.eq(slab.logits[:, k], slab.lead).cpu().numpy()) for k in slab.near}
    return chosen


def _grown(mask: np.ndarray) -> np.ndarray:
    """By a pixel in each slice."""
    for view in (mask, mask.swapaxes(1, 2)):
        old = view.copy("K")
        view[:, 1:] |= old[:, :-1]
        view[:, :-1] |= old[:, 1:]
    return mask


def _join(shape: tuple[int, ...], pieces: list[tuple[np.ndarray, np.ndarray]]) -> Odds:
    index, logits = map(np.concatenate, zip((np.zeros(0, np.int32), np.zeros(0, np.float32)), *pieces, strict=True))
    if (index[1:] < index[:-1]).any():  # the plane was done in parts
        order = index.argsort(kind="stable")
        index, logits = index[order], logits[order]
    return Odds(VoxelSet(shape, index), logits)
