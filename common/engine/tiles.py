"""Sum overlapping windows into logits, holding only the slices that are not finished."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..shape import Box, box_shape, relative, shared

BATCH_VALUES = 2**25  # most logits from one pass
SLAB_VALUES = 2**24  # most that are handed on at once
ADDED_SLICES = 8  # at a time, since sums in another dtype than the logits take a copy
SUMS_BYTES, SUMS_BYTES_PER_CLASS = 3 * 2**28, 11 * 2**20  # past this the plane is done in parts, which repeats windows

Slab = tuple[Box, Tensor]  # a place, and its (slices, K, rows, columns) logits


@dataclass(frozen=True)
class Tiles:
    """The windows over one scan. Axes are its slices, rows and columns.

    Attributes:
        size: of a window, which is padded where it is larger than the scan.
        starts: per axis.
        weights: of the part of a window that lies in the scan. The sums are on their device, and in their dtype.
        batch: the most windows in one pass.
    """

    shape: tuple[int, ...]
    size: tuple[int, ...]
    starts: Sequence[Sequence[int]]
    weights: Tensor
    batch: int

    @property
    def extent(self) -> tuple[int, ...]:
        """Of the part of a window that lies in the scan."""
        return tuple(self.weights.shape)

    @property
    def windows(self) -> list[Box]:
        """Slice by slice."""
        spans = [
            [slice(start, start + n) for start in starts] for starts, n in zip(self.starts, self.extent, strict=True)
        ]
        return list(itertools.product(*spans))

    def batch_size(self, classes: int) -> int:
        return max(1, min(self.batch, BATCH_VALUES // (classes * math.prod(self.size))))

    def batches(self, windows: list[Box], classes: int) -> Iterator[list[Box]]:
        count = self.batch_size(classes)
        return (windows[first : first + count] for first in range(0, len(windows), count))

    def parts(self, classes: int) -> list[Box]:
        """The fewest even parts of the plane whose sums fit in memory."""
        pixel = classes * self.extent[0] * self.weights.element_size()
        counts = [1, 1]
        while True:
            sizes = [math.ceil(length / count) for length, count in zip(self.shape[1:], counts, strict=True)]
            if pixel * math.prod(sizes) <= SUMS_BYTES + classes * SUMS_BYTES_PER_CLASS:
                break
            counts[sizes[1] > sizes[0]] += 1
        spans = [
            [slice(a, min(a + n, length)) for a in range(0, length, n)]
            for length, n in zip(self.shape[1:], sizes, strict=True)
        ]
        return list(itertools.product(*spans))

    def sweep(
        self, part: Box, windows: list[Box], classes: int, predict: Callable[[list[Box]], Tensor]
    ) -> Iterator[Slab]:
        """The weighted mean of the windows' logits over a part of the plane, in runs of neighbouring slices.

        Args:
            predict: gives the (windows, slices, K, rows, columns) logits of some windows.
        """
        windows = [window for window in windows if shared(window[1:], part)]
        depth = max(1, SLAB_VALUES // (classes * math.prod(box_shape(part))))
        sums: _Sums | None = None
        for batch in self.batches(windows, classes):
            for window, logits in zip(batch, predict(batch).to(self.weights.device), strict=True):
                sums = sums or _Sums(min(self.shape[0], self.extent[0] + depth - 1), part, logits, self.weights)
                yield from sums.make_room(window[0], depth)
                sums.add(window, logits)
            del logits
        yield from sums.make_room(slice(self.shape[0] + 1, None), depth) if sums else ()


class _Sums:
    """A ring of slices, which holds those from `first` up to `stop`. One allocation, which goes back to the system."""

    def __init__(self, depth: int, part: Box, like: Tensor, weights: Tensor) -> None:
        # Slice by slice, and within a slice as the logits are stored, or adding them is several times slower.
        order = [0, *sorted((1, 2, 3), key=like.stride, reverse=True)]
        options: dict[str, Any] = {"dtype": weights.dtype, "device": weights.device}
        self.logits, self.total = (
            torch.empty_permuted((depth, channels, *box_shape(part)), order, **options).zero_()
            for channels in (like.shape[1], 1)
        )
        self.weights = torch.empty_permuted(weights[:, None].shape, order, **options).copy_(weights[:, None])
        self.part, self.first, self.stop = part, 0, 0

    def add(self, window: Box, logits: Tensor) -> None:
        both = shared(window[1:], self.part) or ()
        (y, x), (rows, columns) = relative(both, window[1:]), relative(both, self.part)
        for span, ring in self._runs(window[0].start, window[0].stop, ADDED_SLICES):
            (z,) = relative((span,), window[:1])
            self.logits[ring, :, rows, columns].addcmul_(logits[z, :, y, x], self.weights[z, :, y, x])
            self.total[ring, :, rows, columns].add_(self.weights[z, :, y, x])
        self.stop = window[0].stop

    def make_room(self, slices: slice, depth: int) -> Iterator[Slab]:
        """Hand on the slices before these, if these would not fit beside them or do not follow on."""
        if slices.start <= self.stop and slices.stop - self.first <= len(self.logits):
            return
        for span, ring in self._runs(self.first, min(slices.start, self.stop), depth):
            mean = self.logits[ring].div_(self.total[ring])
            yield (span, *self.part), mean.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
            mean.zero_()
            self.total[ring] = 0
        self.first = slices.start

    def _runs(self, first: int, stop: int, most: int) -> Iterator[tuple[slice, slice]]:
        """Runs of slices, each with its place in the ring."""
        while first < stop:
            place = first % len(self.logits)
            count = min(stop - first, most, len(self.logits) - place)
            yield slice(first, first + count), slice(place, place + count)
            first += count
