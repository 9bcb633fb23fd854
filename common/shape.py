"""Boxes, and measurements of hard 3D masks."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

Box = tuple[slice, ...]  # each with a start and a stop inside its grid


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def box_shape(box: Box) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in box)


def enclosing(boxes: Iterable[Box]) -> Box:
    return tuple(slice(min(s.start for s in spans), max(s.stop for s in spans)) for spans in zip(*boxes, strict=True))


def shared(first: Box, second: Box) -> Box | None:
    spans = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))
    return spans if min(box_shape(spans)) > 0 else None


def relative(box: Box, outer: Box) -> Box:
    """A box of a grid, as a box of one of its parts."""
    return tuple(slice(s.start - o.start, s.stop - o.start) for s, o in zip(box, outer, strict=True))


def absolute(box: Box, outer: Box) -> Box:
    """Undo `relative`."""
    return tuple(slice(s.start + o.start, s.stop + o.start) for s, o in zip(box, outer, strict=True))


def widened(box: Box, margin: int, shape: Sequence[int]) -> Box:
    return tuple(slice(max(s.start - margin, 0), min(s.stop + margin, n)) for s, n in zip(box, shape, strict=True))


def sections(mask: np.ndarray) -> list[np.ndarray]:
    """Per axis, how many of the mask's voxels lie in each plane across it."""
    return [np.count_nonzero(mask, others) for others in ((1, 2), (0, 2), (0, 1))]


def box_of(filled: Iterable[np.ndarray]) -> Box:
    """The smallest box around a non-empty mask, from its `sections`."""
    return tuple(slice(int(planes[0]), int(planes[-1]) + 1) for planes in map(np.flatnonzero, filled))


def bounding_box(mask: np.ndarray) -> Box:
    return box_of(np.asarray(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1)))


def moments_of(filled: Sequence[np.ndarray]) -> np.ndarray:
    """From a non-empty mask's `sections`, its centroid and its standard deviation along each axis, in voxels."""
    centres = [np.average(np.arange(len(counts)), weights=counts) for counts in filled]
    variances = [np.cov(np.arange(len(counts)), aweights=counts, ddof=0) for counts in filled]
    return np.array([centres, np.sqrt(np.add(variances, 1 / 12))])  # a voxel has a width too


def log_size(filled: Sequence[np.ndarray], spacing: Sequence[float]) -> np.ndarray:
    """From a non-empty mask's `sections`, the logarithms of its volume (mm³) and spread along each axis (mm)."""
    return np.log([filled[0].sum() * np.prod(spacing), *(moments_of(filled)[1] * spacing)])


def main_components(
    mask: np.ndarray, share: float, weights: np.ndarray | None = None, *, corners: bool = False
) -> np.ndarray:
    """The mask without the connected components that weigh less than `share` of its heaviest; by default, by size.

    Args:
        corners: whether voxels that share only an edge or a corner are connected.
    """
    components, count = ndimage.label(mask, np.ones((3, 3, 3)) if corners else None)
    if count < 2:
        return mask
    sizes = np.bincount(components[mask], None if weights is None else weights[mask])
    return (sizes >= share * sizes.max())[components]


def largest_share(mask: np.ndarray) -> float:
    """The share of a non-empty mask that its largest connected component holds."""
    sizes = np.bincount(ndimage.label(mask, np.ones((3, 3, 3)))[0][mask])
    return float(sizes.max() / sizes.sum())
