"""Training batches: random, augmented slices of volumes that are already on the model's grid."""

from collections.abc import Iterator, Sequence

import torch
from monai.utils import convert_to_tensor
from torch import Tensor

from ..data.geometry import neighbours
from ..errors import InputError
from ..model.card import Card
from ..settings import as_choice, as_count, as_device
from .augmentation import RECIPES


class SliceBatches:
    """An endless stream of `image` and `label` batches, drawn from torch's global generator.

    Slices are drawn evenly, so that BatchNorm sees whole volumes, unless too few would then hold a structure.

    Args:
        stage: `source`, `vae`, which takes no neighbouring slices, or `finetuned`.
    """

    def __init__(
        self,
        *,
        dataset: Sequence[dict],
        card: Card,
        augmentation: str,
        stage: str = "source",
        batch_size: int = 16,
        device: str = "auto",
    ) -> None:
        recipe = as_choice("augmentation", augmentation, RECIPES)
        self.augment = recipe.source if stage == "source" else recipe.later
        self.foreground = (recipe if stage == "source" else RECIPES["paper"]).foreground
        self.batch_size = as_count("batch_size", batch_size, least=2)
        self.device = as_device(device)
        self.grid = card.grid
        self.stacks: list[tuple[Tensor, Tensor]] = []  # a volume, and the indices of one slice and its neighbours
        self.labels: list[Tensor] = []
        context = 0 if stage == "vae" else card.context
        for item in dataset:
            volume = convert_to_tensor(item["image"], track_meta=False).movedim(3, 1).contiguous()
            count = volume.shape[1]
            self.stacks += [(volume, row) for row in neighbours(torch.arange(count), count, context, item["thickness"])]
            self.labels += item["label"].movedim(3, 0).contiguous()

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        foreground = torch.stack([label.bool().any() for label in self.labels])
        if not (share := foreground.float().mean()):
            raise InputError("every training label is empty. Draw the structures, and submit the labels again.")
        boost = (self.foreground / (1 - self.foreground) * (1 - share) / share).clamp(min=1)
        weights = torch.where(foreground, boost, 1.0)
        while True:
            drawn = torch.multinomial(weights, self.batch_size, replacement=True).tolist()
            images, labels = (
                torch.stack(planes).to(self.device) for planes in zip(*map(self._crop, drawn), strict=True)
            )
            images, labels = self.augment(images, labels)
            yield {"image": images.flatten(1, 2), "label": labels}

    def _crop(self, index: int) -> tuple[Tensor, Tensor]:
        (volume, slices), label = self.stacks[index], self.labels[index]
        sizes = zip(label.shape[1:], self.grid, strict=True)
        top, left = (int(torch.randint(size - least + 1, ())) for size, least in sizes)
        window = (..., slice(top, top + self.grid[0]), slice(left, left + self.grid[1]))
        return volume[window][:, slices], label[window]
