"""Other views of (N, C, H, W) slices, in which the same anatomy should be found."""

import math

import torch.nn.functional as F
from torch import Tensor


def warp(slices: Tensor, *, degrees: float = 0.0, zoom: float = 1.0, shift: tuple[float, ...] = (0.0, 0.0)) -> Tensor:
    """Turn and zoom every slice about its centre, and move it by a share of its half-width. The edge is repeated."""
    cos, sin = (f(math.radians(degrees)) / zoom for f in (math.cos, math.sin))
    aspect = slices.shape[2] / slices.shape[3]  # grid coordinates span −1 to 1 on each axis
    matrix = slices.new_tensor([[[cos, -sin * aspect, shift[0]], [sin / aspect, cos, shift[1]]]])
    grid = F.affine_grid(matrix, [1, *slices.shape[1:]], align_corners=False)
    return F.grid_sample(slices, grid.expand(len(slices), -1, -1, -1), padding_mode="border", align_corners=False)


def body(slices: Tensor) -> Tensor:
    """Where a scan is brighter than its air."""
    low, high = slices.amin((0, 2, 3), keepdim=True), slices.amax((0, 2, 3), keepdim=True)
    return slices > low + 0.01 * (high - low)


def gamma(slices: Tensor, power: float) -> Tensor:
    """Raise each channel to a power, and give the body back its mean and standard deviation."""
    curved, inside = (slices - slices.amin((0, 2, 3), keepdim=True)) ** power, body(slices)
    (mean, std), (old_mean, old_std) = _statistics(curved, inside), _statistics(slices, inside)
    return (curved - mean) * (old_std / std) + old_mean


def _statistics(slices: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
    count = inside.sum((0, 2, 3), keepdim=True).clamp(min=1)
    mean = (slices * inside).sum((0, 2, 3), keepdim=True) / count
    return mean, (((slices - mean).square() * inside).sum((0, 2, 3), keepdim=True) / count + 1e-12).sqrt()
