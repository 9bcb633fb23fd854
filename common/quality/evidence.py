"""Label-free evidence, from 0 to 1, for one class's mask."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..data.classes import Structure
from ..data.voxel_set import VoxelSet
from ..engine.runner import Runner
from ..engine.scan import Scan
from ..engine.views import View
from ..models.prediction import Prediction, Region
from ..shape import largest_share, log_size
from .states import CUT, cuts

LEAST_STD = 0.15  # of a log size, so that a few similar training labels do not make every other size implausible
SECOND_VIEW = View(degrees=12, zoom=1.1, nearest=True)
SAMPLED = 32, 4  # slices that a 2D network sees again: spread over the scan, and at least over each class


@dataclass(frozen=True)
class SecondLook:
    """What a turned and zoomed view of the scan shows of each class.

    Attributes:
        agreement: the Dice between its mask there, and the same view of its mask. 0 where both are empty.
        millilitres: its volume there.
    """

    agreement: dict[int, float]
    millilitres: dict[int, float]


def look_again(runner: Runner, prediction: Prediction) -> SecondLook:
    """It costs at most one pass of one network. What the view pushes out of the scan is not held against a class."""
    (count, *plane), masks = prediction.shape, prediction.masks
    only = np.zeros(count, bool)
    only[:: math.ceil(count / SAMPLED[0]) if runner.flat else 1] = True
    for mask in masks.values():
        if only[held := np.flatnonzero(mask.sections[0])].sum() < SAMPLED[1]:
            only[held[:: max(1, len(held) // SAMPLED[1])]] = True
    sources, seen, both = SECOND_VIEW.sources(*plane), Counter[int](), Counter[int]()
    for pieces in runner.first().masks(SECOND_VIEW, only):
        for k, piece in pieces.items():
            pixels, near = piece.index % piece.plane, masks[k][masks[k].within(piece.slices)]
            seen[k] += len(piece)
            both[k] += int(np.count_nonzero(near.holds(piece.index - pixels + sources[pixels])))
    copies, agreement = np.bincount(sources, minlength=len(sources)), {}
    for k, mask in masks.items():
        looked = mask.index[np.repeat(only, mask.sections[0])]
        expected = int(copies[looked % mask.plane].sum())
        hidden = expected < len(looked) / 4 and not seen[k]  # then there is no evidence either way
        agreement[k] = 1.0 if hidden else 2 * both[k] / max(expected + seen[k], 1)
    voxel = math.prod(runner.scan.spacing) / 1000 / only.mean()
    return SecondLook(agreement, {k: voxel * seen[k] for k in masks})


def confidence(region: Region) -> float:
    """The mean probability inside the mask."""
    return float(region.probs[region.wins].mean(dtype=np.float64)) if len(region.mask) else 0.0


def plausibility(mask: VoxelSet, known: Structure, scan: Scan, *, slack: float) -> float:
    """How like the labelled scans a mask is in volume, spread and number of pieces; 0 if it is empty.

    One that the scan cuts off may be as small as it likes in volume, and along the axes that are cut.

    Args:
        slack: standard deviations that cost nothing.
    """
    if not len(mask):
        return 0.0
    score, cut = 1.0, cuts(mask, scan.placement.faces) >= CUT
    if usual := known.log_size_mean:
        excess = (log_size(mask.sections, scan.spacing)[: len(usual)] - usual) / np.maximum(
            known.log_size_std or 0, LEAST_STD
        )
        deviations = np.where(np.r_[cut.any(), cut][: len(usual)], excess, np.abs(excess))
        score = float(np.exp(-np.mean(np.maximum(deviations - slack, 0) ** 2) / 8))
    return score * largest_share(mask.dense(mask.box)) if known.one_piece else score
