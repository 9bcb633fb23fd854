"""Measurements of hard 3D masks, shaped (slices, rows, columns)."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage


def log_size(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Logarithms of a non-empty mask's volume (mm³) and of its standard deviation along each axis (mm)."""
    spreads = []
    for axis, step in enumerate(spacing):
        counts = mask.sum(tuple({0, 1, 2} - {axis}))
        variance = np.cov(np.arange(len(counts)), aweights=counts, ddof=0) + 1 / 12  # a voxel has a width of its own
        spreads.append(step * np.sqrt(variance))
    return np.log([mask.sum() * np.prod(spacing), *spreads])


def main_components(mask: np.ndarray, share: float, weights: np.ndarray | None = None) -> np.ndarray:
    """The mask without the connected components that weigh less than `share` of its heaviest; by default, by size."""
    components, count = ndimage.label(mask)
    if count < 2:
        return mask
    sizes = np.bincount(components[mask], None if weights is None else weights[mask])
    return (sizes >= share * sizes.max())[components]


def largest_share(mask: np.ndarray) -> float:
    """The share of a non-empty mask that its largest connected component holds."""
    sizes = np.bincount(ndimage.label(mask, np.ones((3, 3, 3)))[0][mask])
    return float(sizes.max() / sizes.sum())


def bounding_box(mask: np.ndarray, margin: int = 0) -> tuple[slice, ...]:
    """The index of the smallest box around a non-empty mask, widened by a margin."""
    filled = (np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1)))
    return tuple(slice(max(indices[0] - margin, 0), indices[-1] + 1 + margin) for indices in filled)
