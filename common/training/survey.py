"""Measure labelled scans: what a model's card, or a priors file, records of its classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from nibabel.affines import voxel_sizes
from scipy import ndimage

from ..data.classes import Structure
from ..data.geometry import Slicing
from ..data.sketches import pack, sketch
from ..shape import bounding_box, largest_share, log_size, sections, widened

ONE_PIECE = 0.9  # a class is one piece if, in this share of the labels, one component holds this share of it
SKETCHES = 32  # that a class keeps at most


@dataclass(frozen=True)
class Extent:
    """One class in one label, along the file's own axes. Where it borders on unlabelled voxels, its size is unknown.

    Attributes:
        areas: across each axis, its mm² on each slice that shows its whole outline.
        size: its `log_size`, if that is known.
        largest: the share of it that its largest component holds.
    """

    areas: list[np.ndarray]
    size: np.ndarray | None
    largest: float
    sketch: np.ndarray

    @classmethod
    def measure(cls, mask: np.ndarray, affine: np.ndarray, unlabelled: np.ndarray | None = None) -> "Extent":
        box, spacing = widened(bounding_box(mask), 1, mask.shape), voxel_sizes(affine)
        mask, areas, cut = mask[box], [], False
        for axis, counts in enumerate(filled := sections(mask)):
            plane = tuple({0, 1, 2} - {axis})
            if unlabelled is not None:
                open_outline = (ndimage.maximum_filter(unlabelled[box], 3, axes=plane) & mask).any(plane)
                counts, cut = counts[~open_outline], cut or open_outline.any()
            areas.append(counts[counts > 0] * spacing[list(plane)].prod())
        return cls(areas, None if cut else log_size(filled, spacing), largest_share(mask), sketch(mask))


def with_shape(structure: Structure, extents: Sequence[tuple[Extent, Slicing]], lacking: int) -> Structure:
    """The structure with the statistics of its extents, where so many fully labelled scans lack it.

    Each extent comes with the way in which the model lays its file out.
    """
    areas = np.concatenate([extent.areas[slicing.axes[2]] for extent, slicing in extents])
    structure = replace(structure, area_mm2=float(areas.mean()) if areas.size else None, always=not lacking)
    sizes, sketches, shares = [], [], []
    for extent, slicing in extents:
        if extent.size is not None:
            sizes.append(extent.size[[0, *(1 + np.roll(slicing.axes, 1))]])
            sketches.append(pack(slicing.apply(torch.from_numpy(extent.sketch)[None])[0].movedim(2, 0).numpy()))
            shares.append(extent.largest)
    if not sizes:
        return structure
    return replace(
        structure,
        log_size_mean=np.mean(sizes, 0).tolist(),
        log_size_std=np.std(sizes, 0).tolist(),
        one_piece=bool(np.mean(np.array(shares) >= ONE_PIECE) >= ONE_PIECE),
        sketches=sketches[:: math.ceil(len(sketches) / SKETCHES)],
    )
