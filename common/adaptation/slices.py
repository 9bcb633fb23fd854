"""One subject as a stack of slices, and the batches that a network sees them in.

Adapted BatchNorm layers use their batch's statistics, so every batch is spread over the whole volume.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..model.card import Classes, Structure

PREDICTION_BATCH = 32


@dataclass(frozen=True)
class Prior:
    """What is known of a class's shape, and from where: the `model`, the `user`, or a folder of `labels`."""

    structure: Structure
    source: str

    @property
    def area(self) -> float:
        assert self.structure.area_mm2 is not None
        return self.structure.area_mm2


@dataclass(frozen=True)
class Scan:
    """What an inferer knows of its subject.

    Attributes:
        slices: (N, C, H, W).
        spacing: mm between slices, between rows and between columns.
        across: the spatial axis of the inferer's input that the slices are stacked along.
        notes: what preprocessing noted, such as the user's tags.
        card: the network's, if it has one.
        priors: by output channel, for the classes that have one.
    """

    slices: Tensor
    spacing: tuple[float, ...]
    across: int
    notes: dict[str, Any]
    card: Classes | None
    priors: dict[int, Prior]

    def to_volume(self, slices: Tensor) -> Tensor:
        """(N, K, H, W) values, laid out as the inferer's input was."""
        return slices.movedim(0, 1 + self.across)[None]

    def name(self, k: int) -> str:
        """What to call output channel k."""
        return self.card.structures[k - 1].name if self.card else f"class {k}"


def spread(count: int, batch_size: int = PREDICTION_BATCH) -> list[Tensor]:
    """Split `count` slices into the fewest interleaved batches."""
    batches = math.ceil(count / batch_size)
    return [torch.arange(first, count, batches) for first in range(batches)]


def shuffled(count: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless passes over the slices. Each run of neighbours is dealt out at random, one slice to a batch."""
    batches = math.ceil(count / batch_size)
    runs = math.ceil(count / batches)
    while True:
        dealt = torch.rand(runs, batches, generator=generator).argsort(1) + batches * torch.arange(runs)[:, None]
        for batch in dealt.T:
            yield batch[batch < count]


def hard_masks(probs: Tensor, *, overlapping: bool = False) -> Tensor:
    """Boolean (N, K, H, W) masks of each pixel's most probable class or, if they may overlap, of all likely ones."""
    if overlapping:
        return probs > 0.5
    classes = torch.arange(probs.shape[1], device=probs.device)
    return probs.max(1, keepdim=True).indices == classes[:, None, None]


def with_background(classes: Tensor, *, overlapping: bool) -> Tensor:
    """(N, K, H, W) probabilities, from those of the foreground classes."""
    covered = classes.amax(1, keepdim=True) if overlapping else classes.sum(1, keepdim=True)
    return torch.cat([(1 - covered).clamp(min=0), classes], 1)
