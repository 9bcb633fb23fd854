"""Interpolate (C, X, Y, Z) values at the voxels of another grid, and work with the boxes that this takes."""

import itertools
from collections.abc import Collection, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from nibabel.affines import apply_affine, from_matvec
from torch import Tensor

from ..shape import Box, box_shape

ALIGNED = 1e-2  # voxels by which two grids may drift apart and still count as parallel
NOISE = 1e-6  # of a voxel: a coordinate this close to a whole number, or to halfway, is on it


def resample(values: Tensor, matrix: np.ndarray, shape: Sequence[int], nearest: Collection[int] = ()) -> Tensor:
    """Linear interpolation, with the edge repeated.

    Args:
        matrix: 4 × 4, from an index of the result to an index of `values`.
        nearest: the axes of `values` along which the nearest voxel is taken.
    """
    partners = np.abs(matrix[:3, :3]).argmax(1)
    drift = np.abs(matrix[:3, :3]) * shape
    drift[range(3), partners] = 0
    if len(set(partners)) < 3 or drift.max() > ALIGNED:
        return _oblique(values, matrix, shape, nearest)
    for axis in (2, 1, 0):  # gathering along the last axis is slowest, so it comes before the values grow
        positions = matrix[axis, partners[axis]] * np.arange(shape[partners[axis]]) + matrix[axis, 3]
        values = _along(values, 1 + axis, np.floor(positions + 0.5 + NOISE) if axis in nearest else positions)
    return values.permute(0, *(1 + np.argsort(partners)).tolist())


def between(matrix: np.ndarray, target: Box, source: Box) -> np.ndarray:
    """The matrix for `resample`, when the result and the values are each a box of their grid."""
    (start, _), (first, _) = _ends(target), _ends(source)
    return from_matvec(matrix[:3, :3], apply_affine(matrix, start) - first)


def reach(matrix: np.ndarray, box: Box, shape: Sequence[int], margin: float = 0) -> Box:
    """The voxels of a grid of this shape that surround the image of a box, widened first by a margin. Never empty."""
    start, stop = _ends(box)
    corners = apply_affine(matrix, list(itertools.product(*zip(start - margin, stop - 1 + margin, strict=True))))
    first, last = (
        np.clip(end, 0, np.subtract(shape, 1)).astype(int).tolist()
        for end in (np.floor(corners.min(0) + NOISE), np.ceil(corners.max(0) - NOISE))
    )
    return tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True))


def corners(matrix: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The image of a whole grid's outer corners."""
    return apply_affine(matrix, list(itertools.product(*((-0.5, size - 0.5) for size in shape))))


def outline(matrix: np.ndarray, shape: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest coordinates of the image of a whole grid's outer faces."""
    points = corners(matrix, shape)
    return points.min(0), points.max(0)


def resized(box: Box, shape: Sequence[int]) -> np.ndarray:
    """From a grid's indices to those of another, of this shape, that spans just a box of the first."""
    scale = np.divide(shape, box_shape(box))
    return from_matvec(np.diag(scale), scale * (0.5 - _ends(box)[0]) - 0.5)


def _ends(box: Box) -> np.ndarray:
    return np.array([[span.start for span in box], [span.stop for span in box]])


def _along(values: Tensor, dim: int, positions: np.ndarray) -> Tensor:
    size = values.shape[dim]
    positions = positions.clip(0, size - 1)
    if len(positions) == size and np.allclose(positions, np.arange(size), rtol=0, atol=NOISE):
        return values
    below = np.floor(positions + NOISE)
    index, share = torch.from_numpy(below).long().to(values.device), positions - below
    result = values.index_select(dim, index)
    if share.max() > NOISE:
        weights = values.new_tensor(share).view(-1, *[1] * (3 - dim))
        result.lerp_(values.index_select(dim, (index + 1).clamp(max=size - 1)), weights)
    return result


def _oblique(values: Tensor, matrix: np.ndarray, shape: Sequence[int], nearest: Collection[int]) -> Tensor:
    indices = np.indices(shape, np.float32, sparse=True)
    grid = values.new_empty(*shape, 3, dtype=torch.float32)
    for axis, (row, size) in enumerate(zip(matrix[:3].tolist(), values.shape[1:], strict=True)):
        positions = row[0] * indices[0] + row[1] * indices[1] + (row[2] * indices[2] + row[3])
        positions = np.floor(positions + 0.5) if axis in nearest else positions
        grid[..., 2 - axis] = torch.from_numpy((2 * positions + 1) / size - 1)
    mode = "nearest" if len(nearest) == 3 else "bilinear"
    return F.grid_sample(values[None].float(), grid[None], mode, "border", align_corners=False)[0].to(values.dtype)
