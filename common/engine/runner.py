"""Apply private copies of a model's networks to a scan, in 2D or 3D. A 2D network's window is one slice deep."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..data.geometry import neighbours
from ..data.voxel_set import VoxelSet
from ..models.prediction import Prediction, activate
from ..models.segmenter import ModelCard, Segmenter
from ..shape import Box
from .collect import collect, slab_masks
from .kernels import quicken
from .norms import batch_norms, mixing_statistics
from .precision import forward, is_known, plain
from .scan import Scan
from .tiles import Slab, Tiles
from .views import View

STATISTICS_WINDOWS = 32  # spread over the scan, from which BatchNorm takes the subject's statistics
# Up to here, each fold has sums of its own. nnU-Net's are float16, and round enough in a small scan's corners to show.
APART_VALUES = 2**26
HEAVY = 2**45  # weights × voxels passed: some ten seconds of one core in float32
FLIPPED_CLASSES = 16  # at a time, since a copy of one window's logits can take a gigabyte

Flip = tuple[int, ...]  # of the network's spatial axes


@dataclass(frozen=True)
class Runner:
    """Its prediction is the mean over `networks` and `flips`. The methods are free to change the networks.

    Attributes:
        tuned: in 16 bits where they are native; otherwise float32.
    """

    card: ModelCard
    networks: list[nn.Module]
    flips: list[Flip]
    scan: Scan
    tuned: bool

    @classmethod
    def of(cls, model: Segmenter, scan: Scan, *, tuned: bool, finetuned: bool = False) -> "Runner":
        """The model's own recipe."""
        networks = [
            copy.deepcopy(network).to(scan.slices.device).eval() for network in model.members(finetuned=finetuned)
        ]
        return cls(model.card, list(map(quicken, networks)), model.card.tiling.flips, scan, tuned)

    def first(self) -> "Runner":
        """One pass of the recipe: the first network, unflipped."""
        return replace(self, networks=self.networks[:1], flips=self.flips[:1])

    def single(self, n: int, *, tuned: bool) -> "Runner":
        """Another such pass. Successive `n` take other networks and flips."""
        network, flip = self.networks[n % len(self.networks)], self.flips[n % len(self.flips)]
        return replace(self, networks=[network], flips=[flip], tuned=tuned)

    def copied(self) -> "Runner":
        """With networks that can change while this runner's stay as they are."""
        return replace(self, networks=copy.deepcopy(self.networks))

    def showing(self, slices: Tensor) -> "Runner":
        """The same networks on another version of the scan."""
        return replace(self, scan=replace(self.scan, slices=slices))

    @property
    def passes(self) -> int:
        return len(self.networks) * len(self.flips)

    @property
    def worth_tuning(self) -> bool:
        """Whether a prediction is so much work that 16 bits' speed outweighs a few other voxels in the mask."""
        weights = sum(weight.numel() for weight in self.networks[0].parameters())
        voxels = self.passes * len(self.tiles.windows) * math.prod(self.tiles.size)
        return weights * voxels > HEAVY and is_known(self.networks[0])

    @property
    def flat(self) -> bool:
        return len(self.card.tiling.size) == 2

    @property
    def whole_slices(self) -> bool:
        """Whether each window is one whole slice."""
        return self.flat and self.tiles.extent[1:] == self.tiles.shape[1:]

    @cached_property
    def tiles(self) -> Tiles:
        tiling, shape, order = self.card.tiling, self.scan.shape, self.scan.placement.order
        lengths = shape[1:] if self.flat else self.scan.placement.grid
        size = tuple(width or length for width, length in zip(tiling.size, lengths, strict=True))
        starts, weights = tiling.starts(np.maximum(lengths, size).tolist(), size), tiling.weights(size)
        if self.flat:
            size, starts, weights = (1, *size), [list(range(shape[0])), *starts], weights[None]
        else:
            size, starts, weights = tuple(size[a] for a in order), [starts[a] for a in order], weights.permute(order)
        device, batch = (torch.device("cpu"), 1) if self.scan.frugal else (self.scan.slices.device, tiling.batch)
        return Tiles(shape, size, starts, weights[_inside(shape, size)].contiguous().to(device), batch)

    def predict(self, room: float = math.inf) -> Prediction:
        """Past `room` listed voxels, it raises a `TooLargeError`."""
        sweeps, classes, overlapping = self._sweeps(self.tiles.windows, None)
        return collect(sweeps, self.scan.shape, classes, overlapping=overlapping, room=room)

    def predict_mixed(self, share: float, room: float = math.inf) -> Prediction:
        """After `mix_statistics`. Where one batch holds the scan, the same pass does both."""
        tiles, classes = self.tiles, len(self.card.codes)
        one_batch = len(tiles.windows) <= min(STATISTICS_WINDOWS, tiles.batch_size(classes))
        one_pass = self.card.structures and self.passes == len(tiles.parts(classes)) == 1 and not self.flips[0]
        if share and one_batch and one_pass:
            with mixing_statistics(self.networks[0], share):
                return self.predict(room)
        self.mix_statistics(share)
        return self.predict(room)

    def masks(self, view: View, only: np.ndarray) -> Iterator[dict[int, VoxelSet]]:
        """The classes' masks in a view, piece by piece, from just the windows that touch some slices."""
        sweeps, _, overlapping = self._sweeps([w for w in self.tiles.windows if only[w[0]].any()], view)
        return (slab_masks(slab, self.scan.shape, overlapping=overlapping) for sweep in sweeps for slab in sweep)

    def probabilities(
        self, windows: list[Box], flip: Flip = (), stride: int = 1, network: nn.Module | None = None
    ) -> Tensor:
        """(slices, K, rows, columns), background first, with a gradient, at every `stride`-th row and column.

        By default they are the first network's.
        """
        images, network = self.images(windows), self.networks[0] if network is None else network
        logits = plain(self._logits(images, network, flip).flatten(0, 1)[..., ::stride, ::stride])
        if overlapping := self.card.overlapping or logits.shape[1] == 1:
            logits = F.pad(logits, (0, 0, 0, 0, 1, 0))
        return activate(logits, 1, overlapping=overlapping)

    @torch.no_grad()
    def mix_statistics(self, share: float) -> None:
        """Move BatchNorm's statistics by a share of the way to those of the scan."""
        for network in filter(batch_norms, self.networks) if share else ():
            windows = self.tiles.windows
            chosen = np.unique(np.linspace(0, len(windows) - 1, STATISTICS_WINDOWS).round().astype(int))
            count = math.ceil(len(chosen) / self.tiles.batch_size(len(self.card.codes)))
            with mixing_statistics(network, share):
                for n in range(count):  # each batch is spread over the scan too
                    self._flipped_logits(self.images([windows[m] for m in chosen[n::count]]), network, ())

    def images(self, windows: list[Box], view: View | None = None) -> Tensor:
        """(windows, slices, C, rows, columns). Each slice comes with its neighbours, if the model takes any."""
        slices, context, images = self.scan.slices, self.card.tiling.context, []
        for span, rows, columns in windows:
            stack = slices[span]
            if context:
                own = torch.arange(span.start, span.stop, device=slices.device)
                stack = (
                    slices[neighbours(own, len(slices), context, self.scan.spacing[0])].transpose(1, 2).flatten(1, 2)
                )
            images.append(view(stack, rows, columns) if view else stack[..., rows, columns])
        return torch.stack(images)

    def _sweeps(self, windows: list[Box], view: View | None) -> tuple[Iterator[Iterator[Slab]], int, bool]:
        """With the number of foreground classes, and whether they overlap. Where the card does not say, a pass does."""
        known = [] if self.card.structures else [self._mean_logits(windows[:1], view)]
        channels = known[0].shape[2] if known else len(self.card.structures) + (not self.card.overlapping)
        overlapping, count = self.card.overlapping or channels == 1, len(self.networks)
        if count > 1 and count * channels * math.prod(self.scan.shape) <= APART_VALUES:
            each = [next(replace(self, networks=[network])._sweeps(windows, view)[0]) for network in self.networks]
            mean = ((slabs[0][0], torch.stack([x for _, x in slabs]).mean(0)) for slabs in zip(*each, strict=True))
            return iter([mean]), channels - (not overlapping), overlapping

        def logits(batch: list[Box]) -> Tensor:
            first = known.pop() if known else None  # a whole volume is not predicted twice
            result = first if first is not None and batch == windows[:1] else self._mean_logits(batch, view)
            self.card.named(result.shape[2] - (not overlapping))
            return result

        sweeps = (self.tiles.sweep(part, windows, channels, logits) for part in self.tiles.parts(channels))
        return sweeps, channels - (not overlapping), overlapping

    @torch.no_grad()
    def _mean_logits(self, windows: list[Box], view: View | None) -> Tensor:
        images, passes = self.images(windows, view), itertools.product(self.networks, self.flips)
        total = self._logits(images, *next(passes))
        if self.passes == 1:
            return total
        total = total.float()
        for network, flip in passes:
            logits = self._flipped_logits(images, network, flip)
            for first in range(0, logits.shape[1], FLIPPED_CLASSES):
                some = slice(first, first + FLIPPED_CLASSES)
                total[:, :, some] += self._as_windows(logits[:, some], flip)
            del logits
        return total.div_(self.passes)

    def _logits(self, images: Tensor, network: nn.Module, flip: Flip) -> Tensor:
        """From `images` to (windows, slices, K, rows, columns)."""
        return self._as_windows(self._flipped_logits(images, network, flip), flip)

    def _flipped_logits(self, images: Tensor, network: nn.Module, flip: Flip) -> Tensor:
        """As the network gives them."""
        size, inputs = self.tiles.size, images.transpose(1, 2)
        if size != self.tiles.extent:
            spans = zip(_inside(self.tiles.extent, size)[::-1], size[::-1], strict=True)
            margins = [n for span, width in spans for n in (span.start, width - span.stop)]
            inputs = F.pad(inputs, margins, *self.card.tiling.padding)
        inputs = (inputs[:, :, 0] if self.flat else inputs.movedim(2, 2 + self.scan.placement.across)).contiguous()
        return forward(network, _flip(inputs, flip), tuned=self.tuned)

    def _as_windows(self, logits: Tensor, flip: Flip) -> Tensor:
        logits, (slices, rows, columns) = _flip(logits, flip), _inside(self.tiles.extent, self.tiles.size)
        logits = logits[:, :, None] if self.flat else logits.movedim(2 + self.scan.placement.across, 2)
        return logits[..., slices, rows, columns].transpose(1, 2)


def _flip(windows: Tensor, flip: Flip) -> Tensor:
    return windows.flip([2 + axis for axis in flip]) if flip else windows


def _inside(shape: tuple[int, ...], size: tuple[int, ...]) -> Box:
    """The part of a window that lies in a scan, which is padded evenly where it is the smaller."""
    return tuple(slice(max(w - n, 0) // 2, max(w - n, 0) // 2 + min(n, w)) for n, w in zip(shape, size, strict=True))
