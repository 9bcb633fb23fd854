"""Weights on some voxels of a grid, which add up without ever being dense."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..shape import Box, box_shape
from .voxel_set import VoxelSet


@dataclass(frozen=True)
class Tally:
    voxels: VoxelSet
    values: np.ndarray

    @classmethod
    def of(cls, shape: tuple[int, ...], index: np.ndarray, values: np.ndarray) -> Self:
        """From positions in any order, whose values are summed where they repeat."""
        order = index.argsort(kind="stable")
        firsts = np.flatnonzero(np.diff(index := index[order], prepend=-1))
        sums = np.add.reduceat(values[order], firsts, dtype=np.float32) if len(index) else np.zeros(0, np.float32)
        return cls(VoxelSet(shape, index[firsts].astype(np.int32)), sums)

    def __add__(self, other: "Tally") -> "Tally":
        index = np.concatenate([self.voxels.index, other.voxels.index])
        return self.of(self.voxels.shape, index, np.concatenate([self.values, other.values]))

    def __mul__(self, factor: float) -> "Tally":
        return Tally(self.voxels, self.values * np.float32(factor))

    def per_slice(self, within: VoxelSet | None = None) -> np.ndarray:
        """The sum on each slice, or just inside a mask."""
        chosen = slice(None) if within is None else within.holds(self.voxels.index)
        return np.bincount(self.voxels.index[chosen] // self.voxels.plane, self.values[chosen], self.voxels.shape[0])

    def dense(self, box: Box) -> np.ndarray:
        return self.voxels.paint(np.zeros(box_shape(box), np.float32), box, self.values)
