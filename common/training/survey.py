"""Measure labelled scans: what a model's card, or a priors file, records of its classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from nibabel.affines import voxel_sizes

from ..data.classes import Structure
from ..shape import bounding_box, largest_share, log_size, sections

ONE_PIECE = 0.9  # a class is one piece if, in this share of the labels, one component holds this share of it


@dataclass(frozen=True)
class Extent:
    """One class in one label, along the file's own axes.

    Attributes:
        slices: how many across each axis hold it.
        size: its `log_size`.
        largest: the share of it that its largest component holds.
    """

    slices: list[int]
    spacing: np.ndarray
    size: np.ndarray
    largest: float

    @classmethod
    def measure(cls, mask: np.ndarray, affine: np.ndarray) -> "Extent":
        box, spacing = mask[bounding_box(mask)], voxel_sizes(affine)
        filled = sections(box)
        return cls(
            [int(np.count_nonzero(counts)) for counts in filled], spacing, log_size(filled, spacing), largest_share(box)
        )


def with_shape(structure: Structure, extents: Sequence[tuple[Extent, Sequence[int]]], scans: int) -> Structure:
    """The structure with the statistics of its extents in so many scans.

    Each extent comes with the axes of its rows, columns and slices.
    """
    area = sum(math.exp(extent.size[0]) / extent.spacing[axes[2]] for extent, axes in extents)
    sizes = [extent.size[[0, 1 + across, 1 + rows, 1 + columns]] for extent, (rows, columns, across) in extents]
    return replace(
        structure,
        area_mm2=float(area / sum(extent.slices[axes[2]] for extent, axes in extents)),
        log_size_mean=np.mean(sizes, 0).tolist(),
        log_size_std=np.std(sizes, 0).tolist(),
        one_piece=bool(np.mean([extent.largest >= ONE_PIECE for extent, _ in extents]) >= ONE_PIECE),
        always=len(extents) == scans,
    )
