"""How a model's own inference covers a volume."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from monai.data.utils import compute_importance_map
from monai.inferers import Inferer, SliceInferer, SlidingWindowInferer
from monai.utils import ensure_tuple_rep
from torch import Tensor

Starts = Callable[[Sequence[int], Sequence[int]], list[list[int]]]


def strided(shape: Sequence[int], size: Sequence[int], overlap: float | Sequence[float] = 0.5) -> list[list[int]]:
    """MONAI's windows: a fixed stride, with the last one drawn back to end with the volume."""
    starts = []
    for length, width, share in zip(shape, size, ensure_tuple_rep(overlap, len(size)), strict=True):
        stride = max(int(width * (1 - share)), 1)
        starts.append([min(n * stride, length - width) for n in range(math.ceil((length - width) / stride) + 1)])
    return starts


@dataclass(frozen=True)
class Tiling:
    """Axes are the network's: two for a 2D network, whose window is one slice deep.

    Attributes:
        size: of the window; 0 spans the whole axis.
        starts: per axis, where windows start in a volume of some shape, which is at least their size.
        weights: of a window's voxels. Overlapping windows are summed in its dtype.
        padding: `F.pad`'s mode and value, for a volume that is smaller than the window.
        batch: the most windows in one pass.
        mirrors: the axes over whose flips logits are averaged.
        context: mm to the slices before and after that a 2D network sees beside each channel; 0 for none.
        crop: the size of its training windows, where that is not `size`.
    """

    size: tuple[int, ...]
    starts: Starts = strided
    weights: Callable[[tuple[int, ...]], Tensor] = torch.ones
    padding: tuple[str, float | None] = ("constant", 0.0)
    batch: int = 32
    mirrors: tuple[int, ...] = ()
    context: float = 0.0
    crop: tuple[int, ...] = ()

    @property
    def flips(self) -> list[tuple[int, ...]]:
        return [flip for count in range(len(self.mirrors) + 1) for flip in itertools.combinations(self.mirrors, count)]

    @classmethod
    def like(cls, inferer: Inferer | None, dims: int) -> "Tiling":
        """That of one of MONAI's inferers."""
        if not isinstance(inferer, SlidingWindowInferer):
            return cls((0,) * dims)
        size = inferer.orig_roi_size if isinstance(inferer, SliceInferer) else inferer.roi_size
        overlap, sigma = (_in_plane(value, inferer) for value in (inferer.overlap, inferer.sigma_scale))
        padding = str(inferer.padding_mode)
        return cls(
            size=tuple(max(length or 0, 0) for length in ensure_tuple_rep(size, dims)),
            starts=partial(strided, overlap=overlap),
            weights=partial(compute_importance_map, mode=inferer.mode, sigma_scale=sigma),
            padding=(padding, inferer.cval if padding == "constant" else None),
            batch=inferer.sw_batch_size,
        )


def _in_plane(value: float | Sequence[float], inferer: Inferer) -> float | Sequence[float]:
    """A `SliceInferer`'s settings may have an entry for the axis across its slices."""
    if isinstance(inferer, SliceInferer) and isinstance(value, Sequence) and len(value) == 3:
        return [entry for axis, entry in enumerate(value) if axis != inferer.spatial_dim]
    return value
