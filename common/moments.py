"""Differentiable shape descriptors of soft 2D masks (Bateson et al., MICCAI 2022, Table 1).

Every function takes masks of shape (..., H, W) with values in [0, 1], and works in float32 or better. Coordinates are
array indices: the first pixel's centre is (0, 0).
"""

from collections.abc import Callable

import torch
from torch import Tensor

EPS = 1e-6


def class_ratio(masks: Tensor) -> Tensor:
    """R: the share of the slice that each mask covers. Shape (...)."""
    return _checked(masks).mean((-2, -1))


def centroid(masks: Tensor) -> Tensor:
    """C: first moments over the zeroth, as (row, column). Shape (..., 2); 0 for an empty mask."""
    return torch.stack([(weights * index).sum(-1) for weights, index in _marginals(masks)], -1)


def distance_to_centroid(masks: Tensor) -> Tensor:
    """D: per axis, the root of the second central moment over the zeroth. Shape (..., 2); near 0 for an empty mask."""
    variances = []
    for weights, index in _marginals(masks):
        offset = index - (weights * index).sum(-1, keepdim=True)
        variances.append((weights * offset.square()).sum(-1))
    return (torch.stack(variances, -1) + EPS).sqrt()


MOMENTS: dict[str, Callable[[Tensor], Tensor]] = {"centroid": centroid, "distance_to_centroid": distance_to_centroid}


def hard_masks(probs: Tensor, *, overlapping: bool = False) -> Tensor:
    """Boolean (N, K, H, W) masks of each pixel's most probable class or, if they may overlap, of all likely ones."""
    if overlapping:
        return probs > 0.5
    classes = torch.arange(probs.shape[1], device=probs.device)
    return probs.max(1, keepdim=True).indices == classes[:, None, None]


def _checked(masks: Tensor) -> Tensor:
    if masks.ndim < 2:
        raise ValueError(f"masks must have shape (..., H, W), but have shape {tuple(masks.shape)}.")
    return masks.to(torch.promote_types(masks.dtype, torch.float32))


def _marginals(masks: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Per axis, each mask's distribution along it, and its indices. No moment here needs a full coordinate grid."""
    masks = _checked(masks)
    return [
        (sums / (sums.sum(-1, keepdim=True) + EPS), torch.arange(sums.shape[-1], dtype=sums.dtype, device=sums.device))
        for sums in (masks.sum(-1), masks.sum(-2))
    ]
