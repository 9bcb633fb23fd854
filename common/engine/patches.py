"""Choose the windows that a step of adaptation sees."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ..data.voxel_set import VoxelSet
from ..models.prediction import Prediction
from ..shape import Box
from .profiles import Profile
from .runner import Runner
from .tiles import Tiles

FOREGROUND_SHARE = 0.7  # of the windows, which are centred on a voxel of the mask


def step_windows(
    runner: Runner, first: Prediction, profile: Profile, generator: torch.Generator
) -> Iterator[list[Box]]:
    """Endless batches. Those of a windowed network favour what `first`, a prediction of the scan, found."""
    tiles, masks = runner.tiles, list(first.masks.values())
    for slices in shuffled(tiles.shape[0], profile.batch(tiles.shape[0]), generator):
        window = tiles.windows[0] if runner.whole_slices else random_window(tiles, masks, generator, profile.stride)
        yield on_slices(window, slices) if runner.flat else [window]


def shuffled(count: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    """Endless passes over the slices. Each run of neighbours is dealt out at random, one slice to a batch.

    So every batch spans the volume, and its statistics are the subject's.
    """
    batches = math.ceil(count / batch_size)
    runs = math.ceil(count / batches)
    while True:
        dealt = torch.rand(runs, batches, generator=generator).argsort(1) + batches * torch.arange(runs)[:, None]
        for batch in dealt.T:
            yield batch[batch < count]


def random_window(tiles: Tiles, masks: Sequence[VoxelSet], generator: torch.Generator, stride: int = 1) -> Box:
    """Most often around one of the masks, each as likely as another. Its rows and columns start on the stride."""
    found = [mask for mask in masks if len(mask)]
    chance, which, *shares = torch.rand(5, generator=generator, dtype=torch.float64).tolist()
    centre = np.multiply(shares, tiles.shape).astype(int)
    if found and chance < FOREGROUND_SHARE:
        mask = found[int(which * len(found))]
        centre = np.array(np.unravel_index(mask.index[int(shares[0] * len(mask))], tiles.shape))
    starts = np.clip(centre - np.floor_divide(tiles.extent, 2), 0, np.subtract(tiles.shape, tiles.extent))
    starts[1:] -= starts[1:] % stride
    return tuple(slice(start, start + size) for start, size in zip(starts.tolist(), tiles.extent, strict=True))


def on_slices(window: Box, slices: Tensor) -> list[Box]:
    """A 2D network's window, on each of these slices."""
    return [(slice(n, n + 1), *window[1:]) for n in slices.tolist()]


def slices_of(windows: list[Box], device: torch.device) -> Tensor:
    """They are counted off on the device, since copying a list there would make the host wait."""
    return torch.cat([torch.arange(span.start, span.stop, device=device) for span, *_ in windows])
