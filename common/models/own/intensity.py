"""Bring intensities to the range that one of our models was trained on."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...data.intensity import AIR, TAILS, blur_matrix, in_hounsfield_units, sample
from ...errors import InputError
from .grid import Grid

SHADING_WIDTH = 1 / 8  # standard deviation of the blur that estimates a coil's shading, as a share of a training slice
SHADING_FLOOR = 0.1  # of the mean intensity, added to the shading so that noise in the air is not blown up


@dataclass(frozen=True)
class Window:
    """The intensity rule of a CT model: clip to [low, high] HU, subtract `mean`, divide by `std`."""

    low: float
    high: float
    mean: float
    std: float


def fit_window(everywhere: list[np.ndarray], labelled: list[np.ndarray]) -> Window:
    """A window twice as wide as the structures' own range, so that their surroundings stay visible."""
    low, high = np.percentile(np.concatenate(labelled), TAILS)
    margin = max((high - low) / 2, 50)
    clipped = np.concatenate(everywhere).clip(low - margin, high + margin)
    return Window(*map(float, (low - margin, high + margin, clipped.mean(), clipped.std())))


def normalize(volume: Tensor, grid: Grid, window: Window | None, width: int | None) -> tuple[Tensor, list[str]]:
    """Take a laid-out (C, rows, columns, slices) scan to the model's grid and range; also return any warnings.

    Clipping comes before resampling, which would smear outliers. Non-finite voxels become background.

    Args:
        width: of a training slice in pixels, if shading is to be divided out.
    """
    channels, warnings = [], []
    for channel in volume.split(1):
        values = sample(channel.numpy())
        if not values.size or values.min() == values.max():
            raise InputError("all its voxels have the same value, so there is nothing to segment. Export it again.")
        is_ct = in_hounsfield_units(values)
        if window and is_ct:
            result = (grid.resample(_clip(channel, window.low, window.high)) - window.mean) / window.std
        else:
            result = _standardize(channel, values.clip(AIR) if is_ct else values, grid, width)
            if window:
                warnings.append("The model was trained on CT, and this scan is not in Hounsfield units.")
        channels.append(grid.pad(result))
    return torch.cat(channels), warnings


def _clip(volume: Tensor, low: float, high: float) -> Tensor:
    return volume.nan_to_num(low, low, low).clamp_(low, high)


def _standardize(volume: Tensor, values: np.ndarray, grid: Grid, width: int | None) -> Tensor:
    """Divide out slow shading, given a slice's `width`, then give the body zero mean and unit variance."""
    low = float(np.percentile(values, TAILS[0], method="lower"))
    if not (values > low).any():
        raise InputError("nearly all its voxels have the same value, so there is nothing to segment. Export it again.")
    high = float(np.percentile(values[values > low], TAILS[1]))
    image = grid.resample(_clip(volume, low, high).sub_(low).div_(high - low))
    body = image > 1e-4
    if width:
        rows, columns = (blur_matrix(size, SHADING_WIDTH * width) for size in image.shape[1:3])
        total, weight = (rows @ torch.cat([image, body.float()]).movedim(3, 1) @ columns.T).movedim(1, 3)
        image = image / (total / (weight + 1e-3) + SHADING_FLOOR * image[body].mean())
    image = image.clamp(max=float(np.percentile(sample(image[body].numpy()), TAILS[1])))
    return (image - image[body].mean()) / image[body].std(correction=0).clamp(min=0.01 * float(image.max()))
