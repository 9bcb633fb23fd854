"""One subject as a stack of slices, and the batches that a network sees them in.

Adapted BatchNorm layers use their batch's statistics, so every batch is spread over the whole volume.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..model.card import Card
from ..precision import forward

PREDICTION_BATCH = 32


@dataclass(frozen=True)
class Scan:
    """What an inferer knows of its subject.

    Attributes:
        slices: (N, C, H, W).
        spacing: mm between slices, between rows and between columns.
        notes: what preprocessing noted, such as the user's tags.
        card: the network's, if it has one.
    """

    slices: Tensor
    spacing: tuple[float, float, float]
    notes: dict[str, Any]
    card: Card | None

    def name(self, k: int) -> str:
        """What to call output channel k."""
        return self.card.structures[k - 1].name if self.card else f"class {k}"


def spread(count: int, batch_size: int = PREDICTION_BATCH) -> list[slice]:
    """Split `count` slices into the fewest interleaved batches."""
    batches = math.ceil(count / batch_size)
    return [slice(first, count, batches) for first in range(batches)]


def shuffled(count: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless passes over the slices. Each run of neighbours is dealt out at random, one slice to a batch."""
    batches = math.ceil(count / batch_size)
    runs = math.ceil(count / batches)
    while True:
        dealt = torch.rand(runs, batches, generator=generator).argsort(1) + batches * torch.arange(runs)[:, None]
        for batch in dealt.T:
            yield batch[batch < count]


@torch.no_grad()
def predict(network: nn.Module, slices: Tensor, *, tuned: bool) -> Tensor:
    """(N, K, H, W) class probabilities."""
    probs = None
    for batch in spread(len(slices)):
        logits = forward(network, slices[batch], tuned=tuned)
        if probs is None:
            probs = logits.new_empty(len(slices), *logits.shape[1:])
        probs[batch] = logits.softmax(1)
    assert probs is not None
    return probs


def hard_masks(probs: Tensor) -> Tensor:
    """Boolean (N, K, H, W) masks of each pixel's most probable class."""
    classes = torch.arange(probs.shape[1], device=probs.device)
    return probs.max(1, keepdim=True).indices == classes[:, None, None]
