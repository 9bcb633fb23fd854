"""Add a denoising autoencoder to a source model, and train it on the labels alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from monai.utils import convert_to_tensor
from torch import Tensor

from ..data.classes import Classes
from ..engine.scan import Scan
from ..errors import InputError
from ..models.segmenter import Segmenter
from ..settings import as_count
from .augmentation import affine
from .losses import LabelLoss

WIDTHS = [16, 32, 48, 64]
ANATOMY_CELLS, SCAN_CELLS = 48, 96  # along each axis, the most that span the usual anatomy and the usual scan
PATCHES, PATCH_SHARE = 24, 0.4  # the most that spoil one window, and their largest side as a share of the window's


def add_denoiser(*, model: Segmenter, dataset: Sequence[dict], seed: int = 0) -> Segmenter:
    """Give the model a new denoiser, its only trainable part, with cells that suit the labelled anatomy."""
    found = [
        (spacing, np.multiply(label.shape, spacing), (held.amax(0) - held.amin(0) + 1).numpy() * spacing)
        for label, spacing in map(_label, dataset)
        if len(held := ((label > 0) & (label < len(model.card.values))).nonzero())
    ]
    if len(dataset) and not found:
        raise InputError("every training label is empty. Draw the structures, and submit the labels again.")
    voxel, scan, anatomy = np.median(np.array(found or np.ones((1, 3, 3))), 0)  # MONAI inspects with no data
    spacing, divisor = np.max([voxel, scan / SCAN_CELLS, anatomy / ANATOMY_CELLS], 0), 2 ** (len(WIDTHS) - 1)
    window = np.maximum(np.ceil(1.3 * anatomy / spacing / divisor), 2).astype(int) * divisor
    denoiser = {"spacing": spacing.tolist(), "window": window.tolist(), "widths": WIDTHS}
    model.requires_grad_(False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(as_count("seed", seed))
        model.card = replace(model.card, denoiser=denoiser)
        model.denoiser = model.card.new_denoiser()
    return model


class SpoiltMasks:
    """An endless stream of batches of label windows: `image` has the spoilt ones, and `label` the sound ones."""

    def __init__(self, *, dataset: Sequence[dict], network: Segmenter, batch_size: int = 2) -> None:
        assert network.denoiser is not None
        self.window, self.count = network.denoiser.window, as_count("batch_size", batch_size, least=1)
        cells = (network.denoiser.to_cells(*_label(item)) for item in dataset)
        margins = [2 * size // 3 for size in self.window[::-1] for _ in range(2)]  # as far as a window can reach
        self.labels = [F.pad(label.short(), margins) for label in cells]
        self.held = [label.nonzero() for label in self.labels]

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        weights = torch.tensor([float(len(held) > 0) for held in self.held])
        while True:
            windows = torch.stack([self._crop(n) for n in torch.multinomial(weights, self.count, True).tolist()])
            _, labels = affine(torch.zeros_like(windows, dtype=torch.float32)[:, None], windows)
            yield {"image": torch.stack(list(map(spoil, labels)))[:, None], "label": labels[:, None]}

    def _crop(self, n: int) -> Tensor:
        """Around the anatomy's centroid or around one of its cells, give or take."""
        held, size = self.held[n], torch.tensor(self.window)
        centre = held.float().mean(0).lerp(held[int(torch.randint(len(held), ()))].float(), torch.rand(()))
        starts = (centre - size * (0.4 + 0.2 * torch.rand(3))).long().tolist()
        return self.labels[n][*(slice(start, start + width) for start, width in zip(starts, self.window, strict=True))]


def spoil(label: Tensor) -> Tensor:
    """Copy random boxes of it over other places, which makes holes, gaps, stray pieces and wrong classes."""
    spoilt, shape = label.clone(), torch.tensor(label.shape)
    for sides, source, target in torch.rand(int(torch.randint(PATCHES + 1, ())), 3, 3):
        size = (sides * PATCH_SHARE * shape).long() + 1
        starts = [(place * (shape - size + 1)).long().tolist() for place in (source, target)]
        here, there = ([slice(a, a + n) for a, n in zip(each, size.tolist(), strict=True)] for each in starts)
        spoilt[*there] = label[*here]
    return spoilt


class DenoisingInferer(Inferer):
    def __init__(self, classes: Classes) -> None:
        self.masks = DenoisingLoss(classes).masks

    def __call__(self, inputs: Tensor, network: Segmenter) -> Tensor:  # type: ignore[override]
        assert network.denoiser is not None
        return network.denoiser(self.masks(inputs))


class DenoisingLoss(LabelLoss):
    """The denoiser has a sigmoid for each class, whether or not the segmenter's overlap."""

    def __init__(self, classes: Classes) -> None:
        super().__init__("dice_ce", Classes(structures=classes.structures, overlapping=True, ignore=classes.ignore))


def _label(item: dict) -> tuple[Tensor, tuple[float, ...]]:
    """As slices, rows and columns, with their spacing."""
    scan = Scan.of(item["image"][None])
    return convert_to_tensor(item["label"][0], track_meta=False).movedim(scan.placement.across, 0), scan.spacing
