"""Training batches: random, augmented slices of volumes that are already on the model's grid."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from ..errors import InputError
from ..model.card import Card
from ..settings import as_choice, as_count, as_device
from .augmentation import AUGMENTATIONS

LEAST_FOREGROUND = 1 / 3  # of the slices drawn; above it they are drawn evenly, so BatchNorm sees whole volumes


class SliceBatches:
    """An endless stream of `image` and `label` batches, drawn from torch's global generator."""

    def __init__(
        self, *, dataset: Sequence[dict], card: Card, augmentation: str, batch_size: int = 16, device: str = "auto"
    ) -> None:
        self.augment = as_choice("augmentation", augmentation, AUGMENTATIONS)
        self.batch_size = as_count("batch_size", batch_size, least=2)
        self.device = as_device(device)
        self.grid = card.grid
        self.images: list[Tensor] = []
        self.labels: list[Tensor] = []
        for item in dataset:
            self.images += item["image"].movedim(3, 0).contiguous()
            self.labels += item["label"].movedim(3, 0).contiguous()

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        foreground = torch.stack([label.bool().any() for label in self.labels])
        if not (share := foreground.float().mean()):
            raise InputError("every training label is empty. Draw the structures, and submit the labels again.")
        boost = (LEAST_FOREGROUND / (1 - LEAST_FOREGROUND) * (1 - share) / share).clamp(min=1)
        weights = torch.where(foreground, boost, 1.0)
        while True:
            drawn = torch.multinomial(weights, self.batch_size, replacement=True).tolist()
            images, labels = (
                torch.stack(planes).to(self.device) for planes in zip(*map(self._crop, drawn), strict=True)
            )
            images, labels = self.augment(images, labels)
            yield {"image": images, "label": labels}

    def _crop(self, index: int) -> tuple[Tensor, Tensor]:
        sizes = zip(self.images[index].shape[1:], self.grid, strict=True)
        top, left = (int(torch.randint(size - least + 1, ())) for size, least in sizes)
        window = (..., slice(top, top + self.grid[0]), slice(left, left + self.grid[1]))
        return self.images[index][window], self.labels[index][window]
