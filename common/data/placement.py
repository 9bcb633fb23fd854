"""Where a preprocessed volume lies in the file that it came from."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from nibabel.affines import apply_affine
from torch import Tensor

from ..shape import Box, box_shape, whole
from .geometry import Slicing
from .resampling import between, outline, resample


@dataclass(frozen=True, kw_only=True)
class Placement:
    """The way from a file's grid to a volume's, and back.

    Attributes:
        shape: of the file.
        affine: the file's.
        grid: the shape of the volume.
        to_grid: 4 × 4, from an index in the file to one in the volume.
        across: the axis of the volume that its slices are stacked along.
        kept: the part of the file that the volume covers. The rest is background.
        nearest: the axes of the volume that are not interpolated on the way back.
        warnings: what preprocessing found, for the report.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    grid: tuple[int, ...]
    to_grid: np.ndarray
    across: int
    kept: Box
    nearest: tuple[int, ...] = ()
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def unchanged(cls, shape: tuple[int, ...], affine: np.ndarray, across: int) -> Self:
        return cls(shape=shape, affine=affine, grid=shape, to_grid=np.eye(4), across=across, kept=whole(shape))

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it never changes, and MONAI copies a tensor's history at every turn

    @property
    def grid_affine(self) -> np.ndarray:
        return self.affine @ np.linalg.inv(self.to_grid)

    @property
    def order(self) -> list[int]:
        """The axes of the volume along its slices, rows and columns."""
        return [self.across, *(axis for axis in range(3) if axis != self.across)]

    @property
    def to_slices(self) -> np.ndarray:
        """From an index in the file to a slice, a row and a column."""
        return self.to_grid[[*self.order, 3]]

    @property
    def slicing(self) -> Slicing:
        """The nearest layout of the file's own axes."""
        steps = self.to_slices[[1, 2, 0], :3]
        axes = np.abs(steps).argmax(1)
        return Slicing(tuple(axes.tolist()), tuple(np.sign(steps[range(3), axes]).astype(int).tolist()))

    @property
    def file_axis(self) -> int:
        """The axis of the file that the slices are stacked along."""
        return int(np.abs(self.to_slices[0, :3]).argmax())

    @property
    def faces(self) -> np.ndarray:
        """(3, 2): the first and last slice, row and column of the scan, which may lie beyond the volume."""
        low, high = outline(self.to_slices, self.shape)
        return np.stack([np.ceil(low - 1e-3), np.floor(high + 1e-3)], 1).astype(int)

    def slices_to_grid(self, flags: np.ndarray) -> np.ndarray:
        """One flag per slice of the volume, from one per slice of the file."""
        return _carry(flags, np.linalg.inv(self.to_grid), self.grid, self.across, self.file_axis)

    def slices_to_file(self, flags: np.ndarray) -> np.ndarray:
        return _carry(flags, self.to_grid, self.shape, self.file_axis, self.across)

    def labels_to_grid(self, labels: Tensor) -> Tensor:
        return resample(labels, np.linalg.inv(self.to_grid), self.grid, nearest=range(3))

    def to_file(self, values: Tensor, box: Box | None = None) -> Tensor:
        """(C, *grid) values on the file's grid, or on a box of it. Whole numbers are not interpolated."""
        box = box or whole(self.shape)
        nearest = self.nearest if values.is_floating_point() else range(3)
        result = resample(values, between(self.to_grid, box, whole(self.grid)), box_shape(box), nearest)
        for dim, (span, kept) in enumerate(zip(box, self.kept, strict=True), 1):
            index = np.arange(span.start, span.stop)
            if (lost := np.flatnonzero((index < kept.start) | (index >= kept.stop))).size:
                result = result.index_fill(dim, result.new_tensor(lost, dtype=int), 0)  # type: ignore[arg-type]
        return result


def _carry(flags: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], axis: int, other_axis: int) -> np.ndarray:
    """For each slice of a grid, the flag of the other grid's slice that its centre lies in; false beyond that grid."""
    centres = np.tile((np.array(shape) - 1) / 2, (shape[axis], 1))
    centres[:, axis] = np.arange(shape[axis])
    indices = np.floor(apply_affine(matrix, centres)[:, other_axis] + 0.4999).astype(int)
    return flags.take(indices, mode="clip") & (indices >= 0) & (indices < len(flags))
