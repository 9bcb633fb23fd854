"""Apply a 3D network, or one that works in a sliding window, and adapt it on patches."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
from monai.inferers import sliding_window_inference
from monai.utils import fall_back_tuple
from torch import Tensor, nn

from ..model.third_party import spatial_dims
from ..precision import forward
from .norms import fit_statistics, free_norms
from .profiles import Profile
from .runner import Runner
from .slices import Scan

FOREGROUND_SHARE = 0.7  # of the patches, which are centred on a voxel of the current mask
_WINDOW_SETTINGS = ("overlap", "mode", "sigma_scale", "padding_mode", "cval")


def make_runner(network: nn.Module, scan: Scan, *, tuned: bool) -> Runner:
    windowed = hasattr(getattr(network, "inferer", None), "roi_size")
    return (PatchRunner if windowed or spatial_dims(network) == 3 else Runner)(network, scan, tuned=tuned)


class PatchRunner(Runner):
    """A step predicts one patch and lays it into the latest prediction of the whole volume.

    The loss then sees whole slices, of which only the patch has a gradient. So a class ratio or a centroid means what
    it does for a 2D network, however the windows cut the structure.
    """

    def __init__(self, network: nn.Module, scan: Scan, *, tuned: bool) -> None:
        super().__init__(network, scan, tuned=tuned)
        inferer = getattr(network, "inferer", None)
        self.volumetric, self.generator = spatial_dims(network) == 3, torch.Generator()
        self.window: dict[str, Any] = {key: getattr(inferer, key) for key in _WINDOW_SETTINGS if hasattr(inferer, key)}
        self.window_batch = getattr(inferer, "sw_batch_size", 1)
        roi = getattr(inferer, "orig_roi_size", getattr(inferer, "roi_size", -1))
        self.roi = fall_back_tuple(roi, self._to_network(scan.slices).shape[2:])
        sizes = list(self.roi)
        self.depth = min(sizes.pop(scan.across), len(scan.slices)) if self.volumetric else 1
        self.plane = [min(size, whole) for size, whole in zip(sizes, scan.slices.shape[2:], strict=True)]
        self.latest: Tensor | None = None

    @torch.no_grad()
    def predict(self, slices: Tensor) -> Tensor:
        probs = self.apply(slices)
        if slices is self.scan.slices:
            self.latest = probs.clone()
        return probs

    def forward(self, slices: Tensor, batch: Tensor, stride: int = 1) -> Tensor:
        assert self.latest is not None
        probs = self.latest[batch]
        rows, columns = self._window(probs)
        probs[:, :, rows, columns] = self.apply(slices[batch, :, rows, columns])
        self.latest[batch] = probs.detach()
        return probs[..., ::stride, ::stride]

    def glance(self, batch: Tensor) -> Tensor:
        return self.apply(self.scan.slices)[batch] if self.volumetric else self.apply(self.scan.slices[batch])

    def batches(self, profile: Profile, seed: int) -> tuple[Iterator[Tensor], int]:
        self.generator.manual_seed(seed)
        if self.latest is None:
            self.predict(self.scan.slices)
        count, _, *plane = self.scan.slices.shape
        tiles = math.prod(math.ceil(whole / size) for whole, size in zip(plane, self.plane, strict=True))
        if self.volumetric:
            batches: Iterator[Tensor] = (self._slab() for _ in itertools.count())
            length = math.ceil(count / self.depth)
        else:
            batches, length = super().batches(profile, seed)
        return batches, length * tiles if profile.full_epochs else 1

    def free_norms(self) -> list[nn.Parameter]:
        """A patch's statistics are not the subject's, so BatchNorm gets those of all the windows, and keeps them."""
        self.mix_statistics(self.scan.slices, 1)
        return free_norms(self.network, self.scan.slices.device, keep_statistics=True)

    def mix_statistics(self, slices: Tensor, share: float) -> None:
        fit_statistics(self.network, lambda: self.apply(slices), share)

    def preview(self) -> Tensor:
        return torch.arange(len(self.scan.slices)) if self.volumetric else super().preview()

    def sample(self, weights: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, tuple]:
        if self.latest is None:
            self.generator = generator
            self.predict(self.scan.slices)
        assert self.latest is not None
        batch = self._slab() if self.volumetric else super().sample(weights, count, generator)[1][0]
        where = (batch, slice(None), *self._window(self.latest[batch]))
        return self.scan.slices[where], where

    def _window(self, probs: Tensor) -> list[slice]:
        return [self._span(probs, axis, size) for axis, size in enumerate(self.plane, 2)]

    def _slab(self) -> Tensor:
        assert self.latest is not None
        span = self._span(self.latest, 0, self.depth)
        return torch.arange(span.start, span.stop)

    def _span(self, probs: Tensor, axis: int, size: int) -> slice:
        """A random stretch of an axis, most often around the foreground."""
        mass = (probs[:, :1] < 0.5).sum([d for d in range(4) if d != axis]).cpu()
        weights = FOREGROUND_SHARE * mass / mass.sum().clamp(min=1) + (1 - FOREGROUND_SHARE) / len(mass)
        centre = int(torch.multinomial(weights, 1, generator=self.generator))
        first = min(max(centre - size // 2, 0), len(mass) - size)
        return slice(first, first + size)

    def apply(self, stack: Tensor) -> Tensor:
        def predictor(patches: Tensor) -> Tensor:
            return forward(self.network, patches, tuned=self.tuned)

        logits: Any = sliding_window_inference(
            self._to_network(stack), self.roi, self.window_batch, predictor, **self.window
        )
        return self._activate(logits[0].movedim(1 + self.scan.across, 0).contiguous() if self.volumetric else logits)

    def _to_network(self, slices: Tensor) -> Tensor:
        return slices.movedim(0, 1 + self.scan.across)[None] if self.volumetric else slices
