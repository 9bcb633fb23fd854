"""Teach a network the subject's fused mask on random views, so that it finds like tissue that the mask has missed."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .loop import Handler, minimize
from .profiles import Profile
from .runner import Runner
from .views import warp

MISS_WEIGHT = 0.7  # of a missed voxel in the Tversky loss; an extra one gets the rest
EMPTY_WEIGHT = 0.4  # how often a slice with an empty mask is drawn, against one with a structure


def self_train(
    runner: Runner, masks: Tensor, *, profile: Profile, handlers: Sequence[Handler], seed: int
) -> dict[str, Any]:
    """Train all of the runner's weights on boolean (N, K, H, W) masks, and return entries for the report."""
    generator, foreground = torch.Generator().manual_seed(seed), masks[:, 1:]
    weights = torch.where(foreground.flatten(1).any(1), 1, EMPTY_WEIGHT).cpu()

    def objective(_batch: None, _epoch: int) -> dict[str, Tensor]:
        images, where = runner.sample(weights, profile.batch_size, generator)
        turn, zoom, *shift = (2 * torch.rand(4, generator=generator) - 1).tolist()
        view: dict[str, Any] = {"degrees": 20 * turn, "zoom": 1.25**zoom, "shift": [0.15 * s for s in shift]}
        probs, wanted = runner.apply(warp(images, **view))[:, 1:], warp(foreground[where].float(), **view)
        hits, predicted, true = (x.sum((0, 2, 3)) for x in (probs * wanted, probs, wanted))
        return {"losses": 1 - (hits / (MISS_WEIGHT * true + (1 - MISS_WEIGHT) * predicted + 1)).mean()[None]}

    parameters = list(runner.segmenter.requires_grad_().parameters())
    return minimize(objective, parameters, itertools.repeat(None), profile=profile, handlers=handlers)
