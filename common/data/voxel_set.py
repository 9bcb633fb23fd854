"""A mask as the list of its voxels, so that its size and the work on it follow the structure and not the scan."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..shape import Box, box_of, box_shape


@dataclass(frozen=True)
class VoxelSet:
    """`index` holds ascending, distinct positions in a C-ordered grid of this `shape`, as int32."""

    shape: tuple[int, ...]
    index: np.ndarray

    @classmethod
    def from_box(cls, shape: tuple[int, ...], box: Box, mask: np.ndarray) -> Self:
        first, rows, columns = (np.arange(span.start, span.stop, dtype=np.int32) for span in box)
        return cls(shape, ((first[:, None, None] * shape[1] + rows[:, None]) * shape[2] + columns)[mask])

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, chosen: np.ndarray | slice) -> "VoxelSet":
        return VoxelSet(self.shape, self.index[chosen])

    @property
    def plane(self) -> int:
        return math.prod(self.shape[1:])

    @property
    def slices(self) -> slice:
        """Those that a set that is not empty spans."""
        return slice(int(self.index[0]) // self.plane, int(self.index[-1]) // self.plane + 1)

    def coordinates(self) -> tuple[np.ndarray, ...]:
        lines = self.index // self.shape[2]
        slices = lines // self.shape[1]
        return slices, lines - slices * self.shape[1], self.index - lines * self.shape[2]

    @cached_property
    def sections(self) -> list[np.ndarray]:
        """As `shape.sections`."""
        return [np.bincount(along, minlength=size) for along, size in zip(self.coordinates(), self.shape, strict=True)]

    @property
    def box(self) -> Box:
        """Of a set that is not empty."""
        return box_of(self.sections)

    def within(self, slices: slice) -> slice:
        """The stretch of `index` that lies in these slices."""
        ends = np.array([slices.start * self.plane, min(slices.stop * self.plane, 2**31 - 1)], np.int32)
        return slice(*self.index.searchsorted(ends).tolist())

    def holds(self, index: np.ndarray) -> np.ndarray:
        if not len(self):
            return np.zeros(len(index), bool)
        return self.index.take(self.index.searchsorted(index), mode="clip") == index

    def overlap(self, other: "VoxelSet") -> float:
        """The share of the smaller that lies in the larger; 0 where one is empty."""
        return np.count_nonzero(self.holds(other.index)) / max(min(len(self), len(other)), 1)

    def paint(self, canvas: np.ndarray, box: Box, values: Any = True) -> np.ndarray:
        """Write one value, or one per voxel, onto an array that spans a box of the grid."""
        part = self.within(box[0])
        values = values[part] if np.ndim(values) else values
        if box_shape(box)[1:] == self.shape[1:]:
            np.put(canvas, self.index[part] - box[0].start * self.plane, values)
            return canvas
        places = [along - span.start for along, span in zip(self[part].coordinates(), box, strict=True)]
        inside = np.logical_and.reduce([(places[n] >= 0) & (places[n] < canvas.shape[n]) for n in (1, 2)])
        canvas[tuple(along[inside] for along in places)] = values[inside] if np.ndim(values) else values
        return canvas

    def dense(self, box: Box) -> np.ndarray:
        return self.paint(np.zeros(box_shape(box), bool), box)
