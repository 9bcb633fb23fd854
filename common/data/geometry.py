"""Lay a scan out as a model's slices, and bring a prediction back. Volumes have shape (C, X, Y, Z)."""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from nibabel.affines import voxel_sizes
from nibabel.orientations import io_orientation
from torch import Tensor

from ..errors import InputError
from ..model.card import Card

THICK = 1.99  # an axis this many times coarser than both others is the one that the scan was acquired along
SLICE_PIXELS = (8, 2048)  # least and most pixels across a slice at the model's spacing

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


def neighbours(indices: Tensor, count: int, context: float, thickness: float) -> Tensor:
    """For each of `count` slices' `indices`, a row with its own and, given a `context`, those that many mm away."""
    step = max(1, round(context / thickness))
    return (indices[:, None] + torch.tensor([-step, 0, step] if context else [0])).clamp(0, count - 1)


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
        return self.flip(volume.permute(0, *(axis + 1 for axis in self.axes)))

    def flip(self, volume: Tensor) -> Tensor:
        return volume.flip([i + 1 for i, sign in enumerate(self.signs) if sign < 0])


@dataclass(frozen=True)
class Grid:
    """The way from one scan's grid to a model's: lay out, resample in plane, pad evenly.

    Attributes:
        native: (rows, columns, slices) of the scan, once laid out.
        resampled: (rows, columns) at the model's spacing.
        padded: (rows, columns) that the network sees.
    """

    slicing: Slicing
    native: tuple[int, ...]
    resampled: tuple[int, ...]
    padded: tuple[int, ...]

    @classmethod
    def find(cls, affine: np.ndarray, shape: tuple[int, ...], card: Card) -> "Grid":
        slicing = Slicing.find(affine, shape, np.array(card.frame))
        extent = (np.array(shape) * voxel_sizes(affine))[list(slicing.axes[:2])]
        resampled = tuple(round(mm / card.spacing) for mm in extent)
        if min(resampled) < SLICE_PIXELS[0] or max(resampled) > SLICE_PIXELS[1]:
            low, high = (card.spacing * pixels for pixels in SLICE_PIXELS)
            raise InputError(
                f"its header makes a slice {extent[0]:.4g} × {extent[1]:.4g} mm, and the model takes {low:.4g} to "
                f"{high:.4g} mm. Check the voxel size and its unit."
            )
        padded = tuple(
            max(least, math.ceil(size / card.divisor) * card.divisor)
            for size, least in zip(resampled, card.grid, strict=True)
        )
        return cls(slicing, tuple(shape[axis] for axis in slicing.axes), resampled, padded)

    @property
    def margins(self) -> list[int]:
        """Padding before the rows and before the columns."""
        return [(outer - inner) // 2 for outer, inner in zip(self.padded, self.resampled, strict=True)]

    def affine(self, original: np.ndarray) -> np.ndarray:
        """The affine of the padded volume."""
        to_file = np.zeros((4, 4))
        to_file[3, 3] = 1
        layout = zip(self.slicing.axes, self.slicing.signs, (*self.resampled, self.native[2]), strict=True)
        for i, (axis, sign, size) in enumerate(layout):
            step = self.native[i] / size
            first = (0.5 - (*self.margins, 0)[i]) * step - 0.5
            to_file[axis, [i, 3]] = sign * step, first if sign > 0 else self.native[i] - 1 - first
        return original @ to_file

    def resample(self, laid_out: Tensor, *, labels: bool = False) -> Tensor:
        """Resample the result of `slicing.apply` to the model's spacing."""
        return _resize(laid_out, self.resampled, "nearest-exact" if labels else "bilinear")

    def pad(self, volume: Tensor) -> Tensor:
        """Repeat the edge, as training's augmentation does. A black frame would skew the subject's statistics."""
        top, left = self.margins
        bottom, right = np.subtract(self.padded, self.resampled) - self.margins
        return F.pad(volume.movedim(3, 0), (left, right, top, bottom), "replicate").movedim(0, 3)

    def restore(self, volume: Tensor) -> Tensor:
        """Interpolate a padded volume of real values back onto the file's own grid."""
        (top, left), (rows, columns) = self.margins, self.resampled
        inner = self.slicing.flip(volume[:, top : top + rows, left : left + columns])
        return _resize(inner, self.native[:2], "bilinear").permute(0, *(np.argsort(self.slicing.axes) + 1))


def _resize(volume: Tensor, size: tuple[int, ...], mode: str) -> Tensor:
    antialias = mode == "bilinear" and (size[0] < volume.shape[1] or size[1] < volume.shape[2])
    return F.interpolate(volume.movedim(3, 0), size, mode=mode, antialias=antialias).movedim(0, 3)
