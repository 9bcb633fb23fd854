"""The axes of a scan, and how to lay it out as slices. Volumes have shape (C, X, Y, Z)."""

import itertools
from dataclasses import dataclass

import numpy as np
import torch
from nibabel.affines import from_matvec, voxel_sizes
from nibabel.orientations import io_orientation
from torch import Tensor

THICK = 1.99  # an axis this many times coarser than both others is the one that the scan was acquired along

# Rows, columns and normal of each anatomical plane, in RAS space.
PLANES = {
    "axial": np.eye(3),
    "coronal": np.eye(3)[[2, 0, 1]],
    "sagittal": np.eye(3)[[1, 2, 0]],
}
# Nudges a frame by a fraction of a degree, so that a scan at exactly 45° or 90° is not laid out by storage order.
_TIE_BREAK = 1e-4 * np.sqrt([[2, 3, 5], [7, 11, 13], [17, 19, 23]])


def directions(affine: np.ndarray) -> np.ndarray:
    """One unit vector per array axis."""
    return (affine[:3, :3] / voxel_sizes(affine)).T


def acquired_axis(affine: np.ndarray, shape: tuple[int, ...]) -> int | None:
    """The array axis across the acquired slices; None for a near-isotropic scan."""
    if shape.count(1) == 1:
        return shape.index(1)
    spacing = voxel_sizes(affine)
    _, middle, thickest = np.argsort(spacing)
    return int(thickest) if spacing[thickest] >= THICK * spacing[middle] else None


def slice_axis(affine: np.ndarray, shape: tuple[int, ...]) -> int:
    """The array axis across the acquired slices or, failing that, across the axial ones."""
    acquired = acquired_axis(affine, shape)
    return int(np.abs(directions(affine)[:, 2]).argmax()) if acquired is None else acquired


def neighbours(indices: Tensor, count: int, context: float, thickness: float) -> Tensor:
    """For each of `count` slices' `indices`, a row with its own and, given a `context`, those that many mm away."""
    step = max(1, round(context / thickness))
    return torch.stack([indices - step, indices, indices + step] if context else [indices], 1).clamp(0, count - 1)


def nearest_plane(affine: np.ndarray, axis: int) -> np.ndarray:
    """The anatomical plane nearest to the slices across an array axis."""
    return PLANES[("sagittal", "coronal", "axial")[int(io_orientation(affine)[axis, 0])]]


@dataclass(frozen=True)
class Slicing:
    """Which of a file's axes become rows, columns and slices, and which of those are then reversed (sign −1)."""

    axes: tuple[int, ...]
    signs: tuple[int, ...]

    @classmethod
    def find(cls, affine: np.ndarray, shape: tuple[int, ...], frame: np.ndarray) -> "Slicing":
        """The layout that keeps the acquired slices and is the smallest rotation, never a mirroring, from `frame`."""
        frame = frame + _TIE_BREAK
        across = acquired_axis(affine, shape)
        if across is None:
            across = int(np.abs(directions(affine) @ frame[2]).argmax())
        layouts = [
            cls(axes, signs)
            for axes in itertools.permutations(range(3))
            for signs in itertools.product((1, -1), repeat=3)
            if axes[2] == across
        ]
        proper = [layout for layout in layouts if np.linalg.det(layout.frame(affine) @ frame.T) > 0]
        return max(proper, key=lambda layout: np.sum(layout.frame(affine) * frame))

    def frame(self, affine: np.ndarray) -> np.ndarray:
        return directions(affine)[list(self.axes)] * np.array(self.signs)[:, None]

    def apply(self, volume: Tensor) -> Tensor:
        flips = [i + 1 for i, sign in enumerate(self.signs) if sign < 0]
        moved = volume.permute(0, *(axis + 1 for axis in self.axes))
        return moved.flip(flips) if flips else moved

    def matrix(self, shape: tuple[int, ...]) -> np.ndarray:
        """From an index in a file of this shape to one in the result of `apply`."""
        signs = np.array(self.signs)
        return from_matvec(np.eye(3)[list(self.axes)] * signs[:, None], (signs < 0) * (np.take(shape, self.axes) - 1))
