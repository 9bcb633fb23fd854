"""The judge: label-free guesses, from 0 to 1, at how far a mask can be trusted."""

import numpy as np
from torch import Tensor

from ..shape import bounding_box, largest_share, log_size
from .runner import Runner
from .slices import Scan
from .views import warp

LEAST_STD = 0.15  # of a log size, so that a few similar training labels do not make every other size implausible
NEIGHBOUR_MM = 3.0
DOUBTFUL = 0.7  # below this quality, the report asks for a look at the mask


def overlap(first: Tensor, second: Tensor) -> np.ndarray:
    """The Dice of each foreground class between two boolean (N, K, H, W) masks; 0 where both are empty."""
    a, b = first[:, 1:], second[:, 1:]
    both, total = (a & b).count_nonzero((0, 2, 3)), a.count_nonzero((0, 2, 3)) + b.count_nonzero((0, 2, 3))
    return (2 * both / total.clamp(min=1)).cpu().numpy()


def view_agreement(runner: Runner, slices: Tensor, probs: Tensor) -> np.ndarray:
    """Per class, the Dice between the masks of a turned and zoomed view, and the same view of the masks."""
    batch, view = runner.preview(), {"degrees": 12, "zoom": 1.1}
    seen = runner.apply(warp(runner.stack(slices, batch), **view))  # type: ignore[arg-type]
    return overlap(runner.masks(seen), runner.masks(warp(probs[batch], **view)))  # type: ignore[arg-type]


def plausibility(masks: Tensor, scan: Scan, *, slack: float) -> np.ndarray:
    """Per class, how like the training labels a mask is in volume, spread and number of pieces; 0 if it is empty.

    Args:
        slack: standard deviations that cost nothing.
    """
    scores = []
    for k, mask in enumerate(masks.cpu().numpy().swapaxes(0, 1)[1:], 1):
        score = float(mask.any())
        if score and k in scan.priors and (known := scan.priors[k].structure).log_size_mean:
            mask, std = mask[bounding_box(mask)], np.maximum(known.log_size_std or 0, LEAST_STD)
            deviations = np.abs(log_size(mask, scan.spacing) - known.log_size_mean) / std
            score = np.exp(-np.mean(np.maximum(deviations - slack, 0) ** 2) / 8)
            score *= largest_share(mask) if known.one_piece else 1
        scores.append(score)
    return np.array(scores)


def merit(probs: Tensor, masks: Tensor, scan: Scan) -> float:
    """A score that costs no forward pass, for choosing among the masks of one scan.

    It multiplies confidence, agreement between neighbouring slices, and plausibility. The agreement depends on the
    anatomy and on the slice thickness, so scores of different scans cannot be compared.
    """
    held, faint = ((probs * where).sum((0, 2, 3))[1:] for where in (masks, probs > 0.05))
    confidence = held.square() / (masks.count_nonzero((0, 2, 3))[1:] * faint).clamp(min=1e-6)
    step = max(1, round(NEIGHBOUR_MM / scan.spacing[0]))
    smoothness = overlap(masks[step:], masks[:-step]) if len(masks) > step else 1
    return float(np.mean(confidence.cpu().numpy() * smoothness * plausibility(masks, scan, slack=0)))


def verdict(agreement: np.ndarray, probs: Tensor, masks: Tensor, scan: Scan) -> tuple[float, list[str]]:
    """`quality`, the mean over classes of agreement × confidence × plausibility, and the warnings that go with it."""
    sizes = masks.count_nonzero((0, 2, 3))[1:]
    confidence = ((probs * masks).sum((0, 2, 3))[1:] / sizes.clamp(min=1)).cpu().numpy()
    scores, found = np.minimum(agreement * confidence, 1) * plausibility(masks, scan, slack=1), sizes.tolist()
    warnings = [f"No {scan.name(k)} was found." for k, size in enumerate(found, 1) if not size]
    if doubtful := [scan.name(k) for k, score in enumerate(scores, 1) if found[k - 1] and score < DOUBTFUL]:
        warnings.append(f"Check this mask: the outline of {', '.join(doubtful)} is unstable, or of an unusual shape.")
    return float(scores.mean()), warnings
