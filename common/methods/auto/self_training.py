"""Teach a network the subject's fused mask on random views, so that it finds like tissue that the mask has missed."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from monai.losses import TverskyLoss
from torch import Tensor

from ...data.voxel_set import VoxelSet
from ...engine.loop import Handler, History, minimize
from ...engine.patches import on_slices, random_window
from ...engine.profiles import Profile
from ...engine.runner import Runner
from ...engine.views import View

MISS_WEIGHT = 0.7  # of a missed voxel in the Tversky loss; an extra one gets the rest
EMPTY_WEIGHT = 0.4  # how often a slice with an empty mask is drawn, against one with a structure
MOST_VALUES = 2**24  # of the probabilities that the loss sees; beyond, it skips rows and columns


def self_train(
    runner: Runner, masks: dict[int, VoxelSet], *, profile: Profile, handlers: Sequence[Handler], seed: int
) -> History:
    """Train all the weights of the runner's one network on the masks of every class."""
    generator, tiles, device = torch.Generator().manual_seed(seed), runner.tiles, runner.scan.slices.device
    weights = torch.from_numpy(
        np.where(np.any([mask.sections[0] for mask in masks.values()], 0), 1, EMPTY_WEIGHT)
    ).float()
    count = (
        min(profile.batch_size, len(weights), len(next(tiles.batches(tiles.windows, len(masks))))) if runner.flat else 1
    )
    stride = int(np.ceil(np.sqrt(count * len(masks) * np.prod(tiles.extent) / MOST_VALUES)))
    tversky = TverskyLoss(alpha=1 - MISS_WEIGHT, beta=MISS_WEIGHT, smooth_nr=0, smooth_dr=1, batch=True)

    def objective(_batch: None, _epoch: int) -> dict[str, Tensor]:
        slices = torch.multinomial(weights, count, generator=generator)
        turn, zoom, *shift = (2 * torch.rand(4, generator=generator) - 1).tolist()
        view = View(20 * turn, 1.25**zoom, tuple(0.15 * s for s in shift))
        window = tiles.windows[0] if runner.whole_slices else random_window(tiles, list(masks.values()), generator)
        windows = on_slices(window, slices) if runner.flat else [window]
        probs, thinned = runner.probabilities(windows, view, runner.flips[0], stride)[:, 1:], slice(None, None, stride)
        wanted = torch.zeros_like(probs)
        for k, mask in masks.items():
            if (part := np.concatenate([mask.dense(box) for box in windows])).any():
                wanted[:, k - 1] = view(torch.from_numpy(part).to(device, torch.float32)[:, None], thinned, thinned)[
                    :, 0
                ]
        return {"losses": tversky(probs, wanted)[None]}

    parameters = list(runner.networks[0].requires_grad_().parameters())
    return minimize(objective, parameters, itertools.repeat(None), profile=profile, handlers=handlers)
