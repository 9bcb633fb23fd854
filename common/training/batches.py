"""Training batches: random, augmented windows of volumes that are already on the model's grid."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.geometry import neighbours
from ..engine.scan import Scan
from ..errors import InputError
from ..models.segmenter import ModelCard
from ..settings import as_choice, as_count, as_device
from .augmentation import RECIPES


class WindowBatches:
    """An endless stream of `image` and `label` batches in the network's layout, drawn from torch's global generator.

    A window's middle slice is drawn evenly, so that BatchNorm sees whole volumes, unless too few would then hold a
    structure.

    Args:
        stage: `source`, `vae`, which takes no neighbouring slices, or `finetuned`.
        batch_size: in slices. A 3D network gets as many windows as they fill, and two to learn from nothing.

    Attributes:
        across: the spatial axis of a 3D network's windows that their slices are stacked along; None for a 2D one.
    """

    def __init__(
        self,
        *,
        dataset: Sequence[dict],
        card: ModelCard,
        augmentation: str,
        stage: str = "source",
        batch_size: int = 16,
        device: str = "auto",
    ) -> None:
        recipe = as_choice("augmentation", augmentation, RECIPES)
        self.augment = recipe.source if stage == "source" else recipe.later
        self.foreground = (recipe if stage == "source" else RECIPES["paper"]).foreground
        self.device, self.card, self.context = as_device(device), card, 0 if stage == "vae" else card.tiling.context
        self.mean, self.std = (card.vae or {}).get("scale", (0, 1))
        items = [(Scan.of(item["image"][None]), item["label"][0]) for item in dataset]
        across = max(axes := Counter(scan.placement.across for scan, _ in items), key=axes.__getitem__, default=2)
        self.across = across if len(card.tiling.size) == 3 else None

        self.volumes = [scan.to_volume(scan.slices).movedim(1 + across, 1) for scan, _ in items]  # (C, slices, H, W)
        self.labels = [label.movedim(across, 0).contiguous() for _, label in items]
        self.thicknesses = [scan.spacing[scan.placement.order.index(across)] for scan, _ in items]
        size = list(card.tiling.crop or card.tiling.size)
        size = [1 if self.across is None else size.pop(across), *size]
        self.size = [width or min((x.shape[n] for x in self.labels), default=1) for n, width in enumerate(size)]
        self.count = max(as_count("batch_size", batch_size, least=2) // self.size[0], 1 + (stage == "source"))

    @property
    def pass_length(self) -> int:
        """The batches that hold as many slices as the volumes do."""
        return max(math.ceil(sum(map(len, self.labels)) / (self.count * self.size[0])), 1)

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        places = [(subject, n) for subject, label in enumerate(self.labels) for n in range(len(label))]
        foreground = torch.cat([self._held(label).flatten(1).any(1) for label in self.labels])
        if not (share := foreground.float().mean()):
            raise InputError("every training label is empty. Draw the structures, and submit the labels again.")
        boost = (self.foreground / (1 - self.foreground) * (1 - share) / share).clamp(min=1)
        weights = torch.where(foreground, boost, 1.0)
        while True:
            drawn = [self._crop(*places[n]) for n in torch.multinomial(weights, self.count, replacement=True).tolist()]
            images, labels = (torch.stack(windows).to(self.device) for windows in zip(*drawn, strict=True))
            images, labels = self.augment((images - self.mean) / self.std, labels)
            images = images * self.std + self.mean
            if self.across is None:
                yield {"image": images.flatten(1, 2), "label": labels}
            else:
                yield {
                    "image": images.movedim(2, 2 + self.across),
                    "label": labels[:, None].movedim(2, 2 + self.across),
                }

    def _held(self, label: Tensor) -> Tensor:
        return (label > 0) & (label < len(self.card.values))

    def _crop(self, subject: int, middle: int) -> tuple[Tensor, Tensor]:
        """(C, slices, H, W) intensities and (slices, H, W) labels. The neighbours of a slice have no labels."""
        volume, label = self.volumes[subject], self.labels[subject]
        spare = [max(length - width, 0) for length, width in zip(label.shape, self.size, strict=True)]
        starts = [
            min(max(middle - self.size[0] // 2, 0), spare[0]),
            *(int(torch.randint(n + 1, ())) for n in spare[1:]),
        ]
        if not self.card.tiling.crop and len(held := self._held(label[middle]).nonzero()):
            pixel = held[int(torch.randint(len(held), ()))].tolist()  # a small window would seldom find it by chance
            starts[1:] = [min(max(s, p - w + 1), p) for s, p, w in zip(starts[1:], pixel, self.size[1:], strict=True)]
        slices, rows, columns = (slice(start, start + width) for start, width in zip(starts, self.size, strict=True))
        around = neighbours(torch.tensor([middle]), len(label), self.context, self.thicknesses[subject])[0]
        image, label = (
            volume[..., rows, columns][:, around if self.across is None else slices],
            label[slices, rows, columns],
        )
        lacking = [width - length for width, length in zip(self.size, label.shape, strict=True)]
        if not any(lacking):
            return image, label
        margins, (mode, value) = (
            [n for gap in lacking[::-1] for n in (gap // 2, gap - gap // 2)],
            self.card.tiling.padding,
        )
        return F.pad(image, margins, mode, value), F.pad(label[None].float(), margins, mode)[0].to(label.dtype)
