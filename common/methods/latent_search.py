"""Search the VAE's latent space for the source-like slice closest to each target slice (Basak and Yin, Eq. 8)."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..engine.loop import Handler, History, minimize
from ..engine.precision import channels_last, precision
from ..engine.profiles import Profile
from ..models.vae import EdgeVAE

Distance = Callable[[Tensor, Tensor], Tensor]

ENCODER_SHARE = 0.65  # the code carries the target's style too, so its slice mean is dropped and the rest is shrunk
RANGE = 6.0  # of standardized intensities


def ssim_distance(clones: Tensor, slices: Tensor) -> Tensor:
    """1 − SSIM, in Gaussian windows of 11 pixels. MONAI's copies its window to the device at every call."""
    x, y = clones, slices
    bell, count = (torch.arange(-5, 6, device=x.device) / 1.5).square().div(-2).softmax(0), x.shape[:2].numel()
    window = bell.outer(bell).expand(count, 1, -1, -1)
    x, y, products, squares = (  # the slices go in as the channels of one image, which is fastest on the CPU
        F.conv2d(z.flatten(0, 1), window, groups=count).reshape(len(slices), -1) for z in (x, y, x * y, x * x + y * y)
    )
    both, each, dark, flat = 2 * x * y, x * x + y * y, (0.01 * RANGE) ** 2, (0.03 * RANGE) ** 2
    return 1 - ((both + dark) / (each + dark) * (2 * products - both + flat) / (squares - each + flat)).mean(1)


# Each gives one value per slice.
DISTANCES: dict[str, Distance] = {
    "ssim": ssim_distance,
    "l1": lambda clones, slices: (clones - slices).abs().mean((1, 2, 3)),
    "l2": lambda clones, slices: (clones - slices).square().mean((1, 2, 3)),
}


@dataclass(frozen=True, kw_only=True)
class Search(Profile):
    """A profile of the search. An epoch is one step.

    Attributes:
        from_encoder: start from the encoder's code, not from a draw from N(0, I).
        prior_weight: of the mean square of the code, added to the distance.
        offset: added to both slices. SSIM compares brightness as a ratio, which suits positive intensities.
    """

    from_encoder: bool = False
    prior_weight: float = 0
    offset: float = 0


SEARCHES = {
    "fast": Search(
        "fast",
        epochs=2,
        learning_rate=0.05,
        tuned=True,
        from_encoder=True,
        prior_weight=0.01,
        offset=RANGE / 2,
        batch_size=16,
    ),
    "paper": Search("paper", epochs=50, learning_rate=0.01, adam=False, tuned=False, batch_size=16),
}


def find_clones(
    vae: EdgeVAE, slices: Tensor, *, distance: Distance, search: Search, handlers: Sequence[Handler], seed: int
) -> tuple[Tensor, History]:
    """The (N, C, H, W) clones, from a copy of the VAE. Slices are independent, so batching changes nothing."""
    vae = copy.deepcopy(vae).to(slices.device).eval().requires_grad_(False)
    if search.tuned:
        channels_last(vae)
    generator, clones, histories = torch.Generator().manual_seed(seed), torch.empty_like(slices), []
    for batch, place in zip(slices.split(search.batch_size), clones.split(search.batch_size), strict=True):
        found, history = _search(vae, vae.take(batch), distance, search, handlers, generator)
        place.copy_(vae.give(found, batch))
        histories.append(history)
    losses = np.sum([history.losses for history in histories], 0) / len(slices)  # a batch's are sums over its slices
    return clones, History(histories[0].steps, losses.tolist())


def _search(
    vae: EdgeVAE, slices: Tensor, distance: Distance, search: Search, handlers: Sequence[Handler], rng: torch.Generator
) -> tuple[Tensor, History]:
    with precision(slices.device, tuned=search.tuned):
        mean, _ = vae.encode(slices)
        edges = vae.edge_features(slices)
    if search.from_encoder:
        start = ENCODER_SHARE * (mean - mean.mean((2, 3), keepdim=True))
    else:
        start = torch.stack([torch.randn(mean.shape[1:], generator=rng) for _ in mean])
    code = start.to(slices.device, memory_format=torch.contiguous_format, copy=True).requires_grad_()

    def decode() -> Tensor:
        with precision(slices.device, tuned=search.tuned):
            return vae.decode(code, edges).contiguous()

    def objective(_batch: None, _epoch: int) -> dict[str, Tensor]:
        prior = search.prior_weight * code.square().mean((1, 2, 3))
        distances = distance(decode() + search.offset, slices + search.offset)
        return {"losses": torch.stack([distances.sum(), prior.sum()])}

    if not search.epochs:
        return decode().detach(), History()
    history = minimize(objective, [code], itertools.repeat(None), profile=search, handlers=handlers)
    return decode().detach(), history
