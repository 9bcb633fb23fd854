"""3D overlap and surface distances between a mask and its ground truth."""

from collections.abc import Sequence

import numpy as np
from monai.metrics import get_mask_edges, get_surface_distance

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
    edges = get_mask_edges(prediction, truth)
    for unit, step in (("mm", spacing), ("vox", None)):
        both = [np.asarray(get_surface_distance(a, b, spacing=step)) for a, b in (edges, edges[::-1])]
        scores[f"asd_{unit}"] = float(np.concatenate(both).mean())
        scores[f"hd_{unit}"] = float(max(distances.max() for distances in both))
        scores[f"hd95_{unit}"] = float(max(np.percentile(distances, 95) for distances in both))
    return scores
