"""A label-free guess, from 0 to 1, at how far a mask can be trusted."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model.card import Structure
from ..shape import log_size
from .slices import Scan, hard_masks, predict, spread

TURN, ZOOM = math.radians(12), 1.1  # the second view
LEAST_STD = 0.15  # of a log size, so that a few similar training labels do not make every other size implausible


def judge(network: nn.Module, slices: Tensor, probs: Tensor, scan: Scan, *, tuned: bool) -> tuple[float, list[str]]:
    """The mean over classes of agreement times plausibility, and warnings. A class that was not found scores 0."""
    masks = hard_masks(probs).cpu().numpy()
    scores, warnings = _agreement(network, slices, probs, tuned=tuned).tolist(), []
    for k in range(1, probs.shape[1]):
        if not masks[:, k].any():
            scores[k] = 0.0
            warnings.append(f"No {scan.name(k)} was found.")
        elif scan.card:
            scores[k] *= _plausibility(masks[:, k], scan.spacing, scan.card.structures[k - 1])
    return float(np.mean(scores[1:])), warnings


def _agreement(network: nn.Module, slices: Tensor, probs: Tensor, *, tuned: bool) -> Tensor:
    """Per class, the Dice between the masks of a turned and zoomed view, and the same view of the masks."""
    batch = spread(len(slices))[0]
    cos, sin = math.cos(TURN) / ZOOM, math.sin(TURN) / ZOOM
    matrix = slices.new_tensor([[cos, -sin, 0], [sin, cos, 0]]).expand(len(slices[batch]), 2, 3)
    grid = F.affine_grid(matrix, list(slices[batch].shape), align_corners=False)
    view, expected = (
        F.grid_sample(x[batch], grid, padding_mode="border", align_corners=False) for x in (slices, probs)
    )
    masks = torch.stack([hard_masks(predict(network, view, tuned=tuned)), hard_masks(expected)])
    return 2 * masks.all(0).count_nonzero((0, 2, 3)) / masks.count_nonzero((0, 1, 3, 4)).clamp(min=1)


def _plausibility(mask: np.ndarray, spacing: tuple[float, ...], structure: Structure) -> float:
    """1 while volume and spreads are within two standard deviations of the training labels', then falling."""
    deviations = (log_size(mask, spacing) - structure.log_size_mean) / np.maximum(structure.log_size_std, LEAST_STD)
    return float(np.exp(-0.5 * np.mean(np.maximum(np.abs(deviations) - 2, 0) ** 2)))
