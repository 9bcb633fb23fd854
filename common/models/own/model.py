"""A model that we trained."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from ..segmenter import ModelCard
from ..stored import StoredSegmenter
from .card import Card


class Model(StoredSegmenter):
    """Maps (B, C, H, W) slices to logits or, with a 3D network, (B, C, H, W, slices) windows.

    With a `context`, each channel is three: the slice before, the slice, and the one after. A lone slice stands in for
    its own neighbours.
    """

    if TYPE_CHECKING:  # TorchScript would try to compile it
        card: Card

    def assemble(self, card: ModelCard, segmenter: nn.Module) -> None:
        super().assemble(card, segmenter)
        self.inputs = self.card.inputs

    def forward(self, windows: Tensor) -> Tensor:
        if windows.shape[1] < self.inputs:
            windows = windows.repeat_interleave(3, 1)
        return self.segmenter(windows)
