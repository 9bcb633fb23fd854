"""A label-free guess, from 0 to 1, at how far a mask can be trusted."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..model.card import Structure
from ..shape import log_size
from .runner import Runner

TURN, ZOOM = math.radians(12), 1.1  # the second view
LEAST_STD = 0.15  # of a log size, so that a few similar training labels do not make every other size implausible


def judge(runner: Runner, slices: Tensor, probs: Tensor) -> tuple[float, list[str]]:
    """The mean over classes of agreement times plausibility, and warnings. A class that was not found scores 0."""
    masks, scan = runner.masks(probs).cpu().numpy(), runner.scan
    scores, warnings = _agreement(runner, slices, probs).tolist(), []
    for k in range(1, probs.shape[1]):
        if not masks[:, k].any():
            scores[k] = 0.0
            warnings.append(f"No {scan.name(k)} was found.")
        elif k in scan.priors and scan.priors[k].structure.log_size_mean:
            scores[k] *= _plausibility(masks[:, k], scan.spacing, scan.priors[k].structure)
    return float(np.mean(scores[1:])), warnings


def _agreement(runner: Runner, slices: Tensor, probs: Tensor) -> Tensor:
    """Per class, the Dice between the masks of a turned and zoomed view, and the same view of the masks."""
    cos, sin = math.cos(TURN) / ZOOM, math.sin(TURN) / ZOOM
    matrix = slices.new_tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(slices), 2, 3)
    grid = F.affine_grid(matrix, list(slices.shape), align_corners=False)
    view, expected = (F.grid_sample(x, grid, padding_mode="border", align_corners=False) for x in (slices, probs))
    masks = torch.stack([runner.masks(runner.predict(view)), runner.masks(expected)])
    return 2 * masks.all(0).count_nonzero((0, 2, 3)) / masks.count_nonzero((0, 1, 3, 4)).clamp(min=1)


def _plausibility(mask: np.ndarray, spacing: tuple[float, ...], structure: Structure) -> float:
    """1 while volume and spreads are within two standard deviations of the training labels', then falling."""
    deviations = (log_size(mask, spacing) - structure.log_size_mean) / np.maximum(structure.log_size_std, LEAST_STD)
    return float(np.exp(-0.5 * np.mean(np.maximum(np.abs(deviations) - 2, 0) ** 2)))
