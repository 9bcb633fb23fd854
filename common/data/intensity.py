"""What a scan's intensities say of it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError

TAILS = (0.5, 99.5)  # percentiles; what lies beyond them is an outlier
AIR, PADDING = -1000, -1100  # HU. Scanners fill the corners beyond their field of view with any value below the second


def sampled(shape: Sequence[int], count: int) -> tuple[Any, ...]:
    """An index of `count` places drawn with a fixed seed, or of all if there are no more."""
    if (size := math.prod(shape)) <= count:
        return (...,)
    return np.unravel_index(np.sort(np.random.default_rng(0).integers(size, size=count)), shape)


def sample(values: np.ndarray, count: int = 500_000) -> np.ndarray:
    """The finite ones among the `sampled` values."""
    values = values[sampled(values.shape, count)]
    return values[np.isfinite(values)]


def in_hounsfield_units(values: np.ndarray) -> bool:
    """CT has fat or air well below zero, and soft tissue a little above; MR magnitudes are never negative."""
    if values.size and values.min() < PADDING and np.mean(values == values.min()) > TAILS[0] / 100:
        values = values.clip(AIR)
    if not values.size:
        return False
    low, high = np.percentile(values, TAILS)
    return bool(-4000 < low < -50 and 0 < high < 4000)


def is_masked(values: np.ndarray) -> bool:
    """Whether all but one organ has been blanked out, as in a skull-stripped brain."""
    return bool(values.size and np.mean(values == values.min()) > 0.5)


def finite(voxels: Tensor) -> Tensor:
    """With NaN and infinities as background: the least of the other values. It is a copy only if there were any."""
    values = voxels.numpy()  # torch would first copy a file's voxels into C order
    if not np.isfinite([low := values.min(), high := values.max()]).all():
        good = np.isfinite(values)
        low, high = values.min(initial=np.inf, where=good), values.max(initial=-np.inf, where=good)
        voxels = voxels.nan_to_num(*[float(low)] * 3)
    if not high > low:
        raise InputError("all its voxels have the same value, so there is nothing to segment. Export it again.")
    return voxels


def blur_matrix(size: int, sigma: float) -> Tensor:
    """A Gaussian blur along one axis, as a matrix: far quicker than a convolution this wide."""
    index = torch.arange(size)
    weights = (-0.5 * ((index[:, None] - index) / sigma).square()).exp()
    return weights / weights.sum(1, keepdim=True)
