"""What a way of learning from a site must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..models.segmenter import Segmenter
from .scans import Example, SiteScan

PLACES = 16  # scans that an epoch draws, which is all that memory ever holds

Notes = dict[str, Any]  # plain data


class Lesson(NamedTuple):
    """What is to be learnt from a scan. Its `notes` are small and stay in memory; its `material` is on the disk."""

    notes: Notes
    material: dict[str, Tensor]


class Drawn(NamedTuple):
    """One of an epoch's scans, with its row of `Course.trust`."""

    example: Example
    material: dict[str, Tensor]
    trust: Tensor


class Course(ABC):
    name: str  # of its entry in the model's card

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def prepare(self, model: Segmenter, example: Example, round: int) -> Lesson:
        """With the model as the round before left it. Rounds count from 1."""

    def trust(self, notes: Sequence[Notes]) -> Tensor:
        """(scans, classes): how much each lesson counts, from 0 to 1."""
        return torch.ones(len(notes), 1)

    def shares(self, scans: Sequence[SiteScan], trust: Tensor) -> Tensor:
        """How often each is drawn, in any unit."""
        return trust.mean(1)

    @abstractmethod
    def losses(self, model: Segmenter, drawn: Sequence[Drawn]) -> Iterator[Tensor]:
        """An endless stream, each for one of the model's folds in turn, from torch's global generator."""


def draw(shares: Tensor) -> list[int]:
    """`PLACES` indices in a random order, each as often as its share says, to within one."""
    order = torch.randperm(len(shares))
    edges = shares[order].double().cumsum(0)
    points = (torch.arange(PLACES) + torch.rand(())).double() / PLACES * edges[-1]
    return order[torch.searchsorted(edges, points, right=True).clamp(max=len(shares) - 1)].tolist()
