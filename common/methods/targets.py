"""What the shape-moment losses expect of a scan: which slices hold which class, and how much of a slice it covers."""

import itertools
import math

import numpy as np
import torch

from ..data.voxel_set import VoxelSet
from ..losses import Targets
from ..models.prediction import Prediction
from ..models.priors import Prior, check_areas
from ..quality.states import State, state_of
from ..shape import main_components
from .results import AreaPrior, Case, Details, Tags

COMPONENT_SHARE = 0.3  # smaller pieces than this share of the largest are taken for false positives
AREA_SHARE = 0.25  # a slice holds a class when it has this share of the prior area, or of a smaller structure's largest
LEAST_SHARE = 0.1  # but never with less of the prior area than this, so that a speck is not blown up into a structure
GLIMPSE = 0.5  # a class that is cut off to under this share of its usual slices does not have its usual area
MOST_SHORTFALL = 2  # times the length that was found, that a tagged structure is taken to have at most
UNKNOWN_RATIO = 0.01  # stands in for the prior of an absent class


def find_targets(first: Prediction, case: Case, *, tagged: bool) -> tuple[Targets, Details]:
    """From the user's tags and the known priors and, for what those leave open, from a first prediction."""
    scan, masks = case.scan, first.masks
    pixel = scan.spacing[1] * scan.spacing[2]
    whole = pixel * math.prod(scan.shape[1:])
    check_areas(case.priors, pixel=pixel, whole=whole, overlapping=first.overlapping)
    request = scan.origin.request
    given = request.tags if request and tagged else {}
    present, areas, absent = np.ones((scan.shape[0], len(masks) + 1), bool), {}, []
    for k, mask in masks.items():
        prior, sections = case.priors[k], pixel * main_sections(mask) if len(mask) else np.zeros(scan.shape[0])
        area, source = prior.structure.area_mm2, prior.source
        if area is None or (source != "user" and _is_glimpsed(mask, prior, case)):
            area, source = max(_predicted_area(sections, given.get(k)), pixel), "prediction"
        if tagged:
            present[:, k] = given[k] if k in given else estimate_tags(sections, area)
        if present[:, k].any() and (len(mask) or k in given or len(masks) == 1):
            areas[k] = AreaPrior(round(area, 1), source)
        else:
            present[:, k] = False
            absent.append(k)

    ratios = torch.tensor([prior.area_mm2 / whole for prior in areas.values()])
    cover = float(ratios.max() if first.overlapping and areas else ratios.sum())
    prior_ratios = torch.full((len(masks) + 1,), UNKNOWN_RATIO)
    prior_ratios[list(areas)] = ratios / max(cover / 0.99, 1)  # classes that never share a slice can add up to over one
    prior_ratios[0] = 1 - min(cover, 0.99)
    device, tags = scan.slices.device, None
    if tagged:
        sources = {k: request.tags_source if request and k in given else "estimated" for k in masks}
        tags = {case.name(k): Tags(sources[k], _ranges(scan.placement.slices_to_file(present[:, k]))) for k in masks}
    targets = Targets(
        prior_ratios.to(device), torch.from_numpy(present).to(device), {}, first.overlapping, tuple(absent)
    )
    return targets, Details(priors={case.name(k): area for k, area in areas.items()}, tags=tags)


def main_sections(mask: VoxelSet) -> np.ndarray:
    """The pixels on each slice of a mask that is not empty, once it is rid of its small 3D components."""
    counts = np.zeros(mask.shape[0])
    counts[mask.box[0]] = np.count_nonzero(main_components(mask.dense(mask.box), COMPONENT_SHARE), (1, 2))
    return counts


def estimate_tags(sections: np.ndarray, area: float) -> np.ndarray:
    """Gaps that are shorter than the tagged slices together are filled: a miss is likelier than two structures."""
    tags = sections >= max(AREA_SHARE * min(area, sections.max()), LEAST_SHARE * area)
    tagged = np.flatnonzero(tags)
    for before, after in itertools.pairwise(tagged):
        tags[before:after] |= after - before <= len(tagged)
    return tags


def _predicted_area(sections: np.ndarray, tags: np.ndarray | None) -> float:
    """The user's tags tell how much of the structure's length was found, and so how far its area falls short too.

    Without them, it is the largest slice, not the mean: a shifted network finds too little, and the loss shrinks it.
    """
    found = sections > LEAST_SHARE * sections.max()
    if tags is None or not (found & tags).any():
        return float(sections.max())
    return float(sections[found & tags].mean() * min(tags.sum() / (found & tags).sum(), MOST_SHORTFALL) ** 2)


def _is_glimpsed(mask: VoxelSet, prior: Prior, case: Case) -> bool:
    known, scan = prior.structure, case.scan
    if not (known.log_size_mean and known.area_mm2) or state_of(mask, scan.placement.faces) is not State.CUT_OFF:
        return False
    usual_mm = math.exp(known.log_size_mean[0]) / known.area_mm2
    return int(np.count_nonzero(mask.sections[0])) * scan.spacing[0] < GLIMPSE * usual_mm


def _ranges(flags: np.ndarray) -> list[list[int]]:
    return (np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2) - [0, 1]).tolist()
