"""Tags and an area for the shape-moment losses, from a class's fused mask and the sizes of the labelled ones."""

import math

import numpy as np
from scipy import ndimage

from ...data.classes import Structure
from ...data.voxel_set import VoxelSet
from ...engine.scan import Scan
from ...quality.places import Spot
from ...quality.states import CUT, cuts
from ..targets import LEAST_SHARE


def tags_and_area(
    mask: VoxelSet, votes: np.ndarray, trust: float, known: Structure, scan: Scan, spot: Spot | None
) -> tuple[np.ndarray, float | None]:
    """The slices that should hold it, and its mean mm² on them. The less the mask is trusted, the more usual they are.

    Args:
        votes: per slice, how much of it any candidate saw there. They tell at which end it goes on.
    """
    areas, usual = mask.sections[0] * scan.spacing[1] * scan.spacing[2], known.area_mm2
    tags = areas > LEAST_SHARE * areas.max()
    if not (len(mask) and usual):
        return tags, usual
    area = float(usual * max(areas[tags].mean() / usual, 1) ** trust)  # a shifted network finds too little more often
    if not (known.one_piece and known.log_size_mean) or (cuts(mask, scan.placement.faces)[0] >= CUT and not spot):
        return tags, area
    length = tags.sum() ** trust * (math.exp(known.log_size_mean[0]) / usual / scan.spacing[0]) ** (1 - trust)
    seen = ndimage.gaussian_filter1d(areas / areas.max() + votes / max(votes.max(), 1), length / 6, mode="constant")
    if spot:
        near = np.exp(-2 * ((np.arange(len(seen)) - spot.centre[0] / scan.spacing[0]) / length) ** 2)
        seen = trust * seen / seen.max() + (1 - trust) * near
    return seen >= np.sort(seen)[-np.clip(round(length), 1, len(seen))], area
