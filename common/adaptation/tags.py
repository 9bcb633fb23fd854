"""Which slices hold which class: as the user says, or as a cleaned prediction does."""

import itertools

import numpy as np
import torch
from torch import Tensor

from ..data.notes import pick
from ..shape import main_components
from .slices import Scan

COMPONENT_SHARE = 0.3  # smaller pieces than this share of the largest are taken for false positives
AREA_SHARE = 0.25  # a slice holds a class when it has this share of the prior area, or of a smaller structure's largest
LEAST_SHARE = 0.1  # but never with less of the prior area than this, so that a speck is not blown up into a structure


def estimate_tags(masks: Tensor, prior: Tensor) -> Tensor:
    """Boolean (N, K) tags from hard (N, K, H, W) masks, once each class is rid of its small 3D components."""
    present = np.ones(masks.shape[:2], bool)
    for k, ratio in enumerate(prior[1:].tolist(), 1):
        ratios = main_components(masks[:, k].cpu().numpy(), COMPONENT_SHARE).mean((1, 2))
        present[:, k] = _bridged(ratios >= max(AREA_SHARE * min(ratio, ratios.max()), LEAST_SHARE * ratio))
    return torch.from_numpy(present).to(masks.device)


def _bridged(tags: np.ndarray) -> np.ndarray:
    """Fill the gaps that are shorter than the tagged slices together: a miss is likelier than two structures."""
    tagged, bridged = np.flatnonzero(tags), tags.copy()
    for before, after in itertools.pairwise(tagged):
        bridged[before:after] |= after - before <= len(tagged)
    return bridged


def given_tags(scan: Scan) -> dict[int, Tensor]:
    """By output channel, the (N,) tags that came with the scan."""
    return {int(k): torch.tensor(tags, device=scan.slices.device) for k, tags in scan.notes.get("tags", {}).items()}


def describe_tags(present: Tensor, scan: Scan) -> dict[str, dict]:
    """For the report: where each class's tags came from, and its inclusive ranges in the file's own slice order."""
    order, described = scan.notes.get("model_slices", list(range(len(present)))), {}
    for k in range(1, present.shape[1]):
        in_file = pick(present[:, k].cpu().numpy(), order)
        edges = np.flatnonzero(np.diff(in_file, prepend=False, append=False)).reshape(-1, 2)
        source = scan.notes["tags_source"] if str(k) in scan.notes.get("tags", {}) else "estimated"
        described[scan.name(k)] = {"source": source, "slices": (edges - [0, 1]).tolist()}
    return described
