"""3D overlap and surface distances between a mask and its ground truth."""

from collections.abc import Sequence

import numpy as np
from monai.metrics import get_mask_edges
from scipy.spatial import KDTree

from ..shape import bounding_box

DISTANCES = [f"{name}_{unit}" for unit in ("mm", "vox") for name in ("asd", "hd", "hd95")]


def score(prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> dict[str, float | str]:
    """Dice and `DISTANCES` of two boolean masks. What is undefined is left out, and `note` says why.

    ASD is the mean over both surfaces' voxels; HD and HD95 are the larger of the two directions.
    """
    predicted, true = np.count_nonzero(prediction), np.count_nonzero(truth)
    if not (predicted or true):
        return {"note": "absent from both"}
    scores: dict[str, float | str] = {"dice": 2 * np.count_nonzero(prediction & truth) / (predicted + true)}
    if not (predicted and true):
        return scores | {"note": "empty label" if predicted else "empty prediction"}
    box = bounding_box(prediction | truth)  # MONAI's own cropping takes seconds on a large scan
    ours, theirs = get_mask_edges(prediction[box], truth[box], crop=False)
    shared = np.zeros(np.count_nonzero(ours & theirs))  # voxels on both surfaces need no search
    for unit, step in (("mm", spacing), ("vox", (1, 1, 1))):
        both = [np.r_[shared, _nearest(a & ~b, b, step)] for a, b in ((ours, theirs), (theirs, ours))]
        scores[f"asd_{unit}"] = float(np.concatenate(both).mean())
        scores[f"hd_{unit}"] = float(max(distances.max() for distances in both))
        scores[f"hd95_{unit}"] = float(max(np.percentile(distances, 95) for distances in both))
    return scores


def _nearest(points: np.ndarray, surface: np.ndarray, step: Sequence[float]) -> np.ndarray:
    """The distance from each true voxel of `points` to the nearest of `surface`."""
    tree = KDTree(np.argwhere(surface) * step, leafsize=32, balanced_tree=False)
    return tree.query(np.argwhere(points) * step, workers=-1)[0]
