"""Measure labelled scans: what a model's card, or a priors file, records of its classes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from nibabel.affines import voxel_sizes
from scipy import ndimage

from ..data.classes import Structure
from ..data.geometry import Slicing
from ..data.sketches import pack, sketch
from ..shape import bounding_box, largest_share, log_size, moments_of, sections, widened

ONE_PIECE = 0.9  # a class is one piece if, in this share of the labels, one component holds this share of it
SKETCHES = 32  # that a class keeps at most


@dataclass(frozen=True)
class Extent:
    """One class in one label, along the file's own axes. Where it borders on unlabelled voxels, its size is unknown.

    Attributes:
        areas: across each axis, its mm² on each slice that shows its whole outline.
        size: its `log_size`, if that is known.
        centre: its centroid, in mm from the file's first voxel.
        largest: the share of it that its largest component holds.
    """

    areas: list[np.ndarray]
    size: np.ndarray | None
    centre: np.ndarray
    largest: float
    sketch: np.ndarray

    @classmethod
    def measure(
        cls, mask: np.ndarray, affine: np.ndarray, unlabelled: np.ndarray | None = None, start: Sequence[int] = (0,)
    ) -> "Extent":
        """The arrays may be a part of the file, from this `start`."""
        box, spacing = widened(bounding_box(mask), 1, mask.shape), voxel_sizes(affine)
        mask, areas, cut = mask[box], [], False
        for axis, counts in enumerate(filled := sections(mask)):
            plane = tuple({0, 1, 2} - {axis})
            if unlabelled is not None:
                open_outline = (ndimage.maximum_filter(unlabelled[box], 3, axes=plane) & mask).any(plane)
                counts, cut = counts[~open_outline], cut or open_outline.any()
            areas.append(counts[counts > 0] * spacing[list(plane)].prod())
        centre = (moments_of(filled)[0] + [span.start for span in box] + start) * spacing
        return cls(areas, None if cut else log_size(filled, spacing), centre, largest_share(mask), sketch(mask))


class Labelled(NamedTuple):
    """One label's extents by code, how the model lays its file out, and whether every voxel is labelled."""

    extents: Mapping[int, Extent]
    slicing: Slicing
    complete: bool


def surveyed(structures: Sequence[Structure], labels: Sequence[Labelled]) -> list[Structure]:
    """Those of the structures that some label holds, with what the labels tell of them."""
    places, found = _places(labels), []
    for structure in structures:
        if extents := [(x.extents[structure.code], x.slicing) for x in labels if structure.code in x.extents]:
            always = all(structure.code in label.extents for label in labels if label.complete)
            place, std = places.get(structure.code, (None, 0.0))
            found.append(_with_shape(replace(structure, always=always, place=place, place_std=std), extents))
    return found


def _places(labels: Sequence[Labelled]) -> dict[int, tuple[list[float], float]]:
    """Where the classes lie among each other, and how far they stray. Each label has an origin of its own."""
    codes, rows, centres = sorted({code for label in labels for code in label.extents}), [], []
    for extents, slicing, _ in labels:
        if len(whole := [code for code in codes if code in extents and extents[code].size is not None]) > 1:
            own = np.array([np.roll(extents[code].centre[list(slicing.axes)] * slicing.signs, 1) for code in whole])
            chosen = np.equal.outer(whole, codes).astype(float)
            rows.append(chosen - chosen.mean(0))
            centres.append(own - own.mean(0))
    if not rows:
        return {}
    places = np.linalg.lstsq(design := np.concatenate(rows), found := np.concatenate(centres))[0]
    squares = np.square(design @ places - found).sum(1)
    return {
        code: (place.round(1).tolist(), round(math.sqrt(squares[shares > 0].sum() / shares[shares > 0].sum()), 1))
        for code, place, shares in zip(codes, places, design.T, strict=True)
        if shares.any()
    }


def _with_shape(structure: Structure, extents: Sequence[tuple[Extent, Slicing]]) -> Structure:
    areas = np.concatenate([extent.areas[slicing.axes[2]] for extent, slicing in extents])
    structure = replace(structure, area_mm2=float(areas.mean()) if areas.size else None)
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
