"""A teacher's masks as labels, and how far to trust each among its cohort's."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ..methods.results import Result
from ..models.segmenter import ModelCard
from ..quality.evidence import LEAST_STD
from ..quality.states import State
from ..shape import whole
from ..training.losses import members_of
from .course import Lesson, Notes

UNSURE = 0.15  # a voxel whose probability is this near a half teaches nothing
WORTHLESS = 0.3  # the quality up to which a mask teaches nothing
TEMPERATURE = 0.15  # a mask whose quality is this far below the site's better ones counts e times less
ODD = 2.0  # standard deviations from the site's usual size, at which a mask counts half


def lesson_of(found: Result, card: ModelCard) -> Lesson:
    """Its `label` has indices, as `read_classes` gives them, and `members` tells which classes each stands for."""
    prediction, unlabelled = found.prediction, len(card.values)
    label, box = np.zeros(prediction.shape, np.min_scalar_type(unlabelled)), whole(prediction.shape)
    masks, members = prediction.masks, members_of(card)
    for k in card.painting_order(prediction):
        masks[k].paint(label, box, k)
    if card.overlapping:  # a bundle need not say which class holds which
        painted = np.bincount(label.ravel(), minlength=unlabelled + 1)
        for k, mask in masks.items():
            inside = np.bincount(label.take(mask.index), minlength=len(painted))
            members[:, k - 1] = torch.from_numpy(inside > painted / 2)
    for region in prediction.regions.values():
        region.voxels[np.abs(region.probs - 0.5) < UNSURE].paint(label, box, unlabelled)

    verdicts, voxel = found.report.verdict.classes.values(), abs(np.linalg.det(found.placement.grid_affine))
    sizes = [math.log(voxel * len(mask)) if len(mask) else None for mask in masks.values()]
    notes = {"quality": [v.quality for v in verdicts], "size": sizes}
    notes |= {"cut_off": [v.state is State.CUT_OFF for v in verdicts]}
    grid = torch.from_numpy(label.astype(np.int16)).movedim(0, found.placement.across)
    return Lesson(notes, {"label": grid[None], "members": members})


def trust_among(notes: Sequence[Notes]) -> np.ndarray:
    """(scans, classes), from 0 to 1: by a mask's quality and its size, each beside those of the site's other masks.

    That a class is absent, with no sign that it should be there, is trusted as the scan's other masks are.
    """
    quality, size, cut_off = (np.array([each[key] for each in notes], float) for key in ("quality", "size", "cut_off"))
    trust = np.zeros_like(quality)
    for k in np.flatnonzero((quality > WORTHLESS).any(0)):
        good = quality[:, k] > WORTHLESS
        weights = np.exp((quality[good, k] - np.quantile(quality[good, k], 0.75)).clip(max=0) / TEMPERATURE)
        excess = size[good, k] - _median(size[good, k], weights)
        excess /= max(1.4826 * _median(np.abs(excess), weights), LEAST_STD)  # the spread of a normal distribution
        excess = np.where(cut_off[good, k], excess.clip(0), excess)
        trust[good, k] = weights / (1 + (excess / ODD) ** 4)
    absent = np.isnan(quality)
    return np.where(absent, trust.sum(1, keepdims=True) / np.maximum((~absent).sum(1, keepdims=True), 1), trust)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
