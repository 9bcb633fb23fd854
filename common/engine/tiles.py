"""Sum overlapping windows into logits, holding only the slices that are not finished."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..shape import Box, box_shape, relative, shared

BATCH_VALUES = 2**25  # most logits from one pass
SLAB_VALUES = 2**24  # most that are handed on at once
SUMS_BYTES, SUMS_BYTES_PER_CLASS = 3 * 2**28, 11 * 2**20  # past this the plane is done in parts, which repeats windows

Slab = tuple[Box, Tensor]  # a place, and its (slices, K, rows, columns) logits


@dataclass(frozen=True)
class Tiles:
    """The windows over one scan. Axes are its slices, rows and columns.

    Attributes:
        size: of a window, which is padded where it is larger than the scan.
        starts: per axis.
        weights: of the part of a window that lies in the scan.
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

    def batches(self, windows: list[Box], classes: int) -> Iterator[list[Box]]:
        count = max(1, min(self.batch, BATCH_VALUES // (classes * math.prod(self.size))))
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
        run: list[tuple[int, Tensor]] = []
        for n, logits in self._slices(part, windows, classes, predict):
            if run and (len(run) == depth or run[-1][0] != n - 1):
                yield _slab(run, part)
                run = []
            run.append((n, logits))
        if run:
            yield _slab(run, part)

    def _slices(
        self, part: Box, windows: list[Box], classes: int, predict: Callable[[list[Box]], Tensor]
    ) -> Iterator[tuple[int, Tensor]]:
        sums: dict[int, Tensor] = {}  # by slice: the weighted logits, then the weights
        for batch in self.batches(windows, classes):
            for window, logits in zip(batch, predict(batch), strict=True):
                yield from _finished(sums, window[0].start)
                both = shared(window[1:], part) or ()
                (y, x), (rows, columns) = relative(both, window[1:]), relative(both, part)
                for n, values, weights in zip(
                    itertools.count(window[0].start), logits[..., y, x], self.weights[:, y, x]
                ):
                    if n not in sums:
                        sums[n] = weights.new_zeros(len(values) + 1, *box_shape(part))
                    sums[n][:-1, rows, columns].add_(values * weights)
                    sums[n][-1, rows, columns].add_(weights)
            del logits, values
        yield from _finished(sums, self.shape[0])


def _finished(sums: dict[int, Tensor], before: int) -> Iterator[tuple[int, Tensor]]:
    for n in sorted(n for n in sums if n < before):
        total = sums.pop(n)
        yield n, total[:-1].div_(total[-1])


def _slab(run: list[tuple[int, Tensor]], part: Box) -> Slab:
    return (slice(run[0][0], run[-1][0] + 1), *part), torch.stack([logits for _, logits in run]).float()
