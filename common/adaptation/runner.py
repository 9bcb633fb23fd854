"""Apply a private copy of a 2D network to one subject's (N, C, H, W) slices."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ..data.geometry import neighbours
from ..errors import InputError
from ..precision import channels_last, forward
from .norms import free_norms, mix_next_batch
from .profiles import Profile
from .slices import Scan, hard_masks, shuffled, spread, with_background


class Runner:
    """Its probabilities are (slices, K, H, W) with the background first, under a sigmoid too.

    Attributes:
        network: the copy, which the methods are free to change.
        overlapping: whether each class has a sigmoid of its own.
    """

    def __init__(self, network: nn.Module, scan: Scan, *, tuned: bool) -> None:
        self.scan, self.tuned = scan, tuned
        self.overlapping: bool = getattr(network, "sigmoid", False) is True
        self.network: Any = copy.deepcopy(network).to(scan.slices.device).eval()
        channels_last(self.network if tuned else self.segmenter)

    @property
    def segmenter(self) -> nn.Module:
        return getattr(self.network, "segmenter", self.network)

    @torch.no_grad()
    def predict(self, slices: Tensor) -> Tensor:
        probs = None
        for batch in spread(len(slices)):
            part = self.forward(slices, batch)
            probs = part.new_empty(len(slices), *part.shape[1:]) if probs is None else probs
            probs[batch] = part
        assert probs is not None
        return probs

    def forward(self, slices: Tensor, batch: Tensor, stride: int = 1) -> Tensor:
        """The probabilities of the slices with these indices, at every `stride`-th row and column."""
        return self._activate(forward(self.network, self.stack(slices, batch), tuned=self.tuned, stride=stride))

    def glance(self, batch: Tensor) -> Tensor:
        """The probabilities of a few of the scan's slices, at the least cost."""
        return self.forward(self.scan.slices, batch)

    def stack(self, slices: Tensor, batch: Tensor) -> Tensor:
        """What the network is shown of these slices: each with its neighbours, if the model takes any."""
        around = neighbours(batch, len(slices), getattr(self.scan.card, "context", 0), self.scan.spacing[0])
        return slices[around].transpose(1, 2).flatten(1, 2)

    def apply(self, stack: Tensor) -> Tensor:
        return self._activate(forward(self.network, stack, tuned=self.tuned))

    def preview(self) -> Tensor:
        """The fewest slices that stand for the scan."""
        return spread(len(self.scan.slices))[0]

    def sample(self, weights: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, tuple]:
        """A stack of slices drawn by their weights, and the index of the same part of an (N, K, H, W) volume."""
        batch = torch.multinomial(weights, min(count, len(weights)), generator=generator)
        return self.stack(self.scan.slices, batch), (batch,)

    def batches(self, profile: Profile, seed: int) -> tuple[Iterator[Tensor], int]:
        """Endless batches of slice indices, and how many of them make an epoch."""
        count = len(self.scan.slices)
        return shuffled(count, profile.batch(count), torch.Generator().manual_seed(seed)), profile.epoch_length(count)

    def free_norms(self) -> list[nn.Parameter]:
        """Switch to the subject's statistics, and return the scales and biases to adapt."""
        return free_norms(self.segmenter, self.scan.slices.device)

    def mix_statistics(self, slices: Tensor, share: float) -> None:
        """Move BatchNorm's statistics toward those of `slices`. Here, that happens in the next forward pass."""
        mix_next_batch(self.segmenter, share)

    def masks(self, probs: Tensor) -> Tensor:
        return hard_masks(probs, overlapping=self.overlapping)

    def _activate(self, logits: Tensor) -> Tensor:
        if self.overlapping or logits.shape[1] == 1:
            probs = with_background(logits.sigmoid(), overlapping=True)
        else:
            probs = logits.softmax(1)
        if (card := self.scan.card) and probs.shape[1] != len(card.codes):
            raise InputError(
                f"the network predicts {probs.shape[1] - 1} classes, and its bundle declares {len(card.structures)}. "
                "Check `channel_def` in its metadata, and the activation in its postprocessing."
            )
        return probs
