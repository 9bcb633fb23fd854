"""A shallow network that changes a window's intensities before the segmenter sees it."""

import itertools
from collections.abc import Sequence

import torch
from monai.networks.layers import Conv
from torch import Tensor, nn

from .kernels import quicken
from .runner import Runner

WIDTH = 16


class Normalizer(nn.Module):
    """Three convolutions with Gaussian activations, added to the input. It starts as the identity.

    Args:
        kernel: its size along each spatial axis.
        mean, std: of the scan, as the segmenter takes it.
    """

    def __init__(self, channels: int, kernel: Sequence[int], mean: float, std: float) -> None:
        super().__init__()
        self.mean, self.std, sizes = mean, std, itertools.pairwise([channels, WIDTH, WIDTH, channels])
        *hidden, last = (Conv[Conv.CONV, len(kernel)](a, b, kernel, padding=[n // 2 for n in kernel]) for a, b in sizes)
        self.hidden, self.last = nn.ModuleList(hidden), last
        self.sharpness = nn.Parameter(torch.ones(len(hidden), WIDTH, *[1] * len(kernel)))
        for parameter in last.parameters():
            nn.init.zeros_(parameter)

    @classmethod
    def of(cls, runner: Runner, seed: int) -> "Normalizer":
        """For this runner's windows. It works slice by slice."""
        slices, across = runner.scan.slices, runner.scan.placement.across
        kernel = [3, 3] if runner.flat else [1 if axis == across else 3 for axis in range(3)]
        channels = slices.shape[1] * (3 if runner.card.tiling.context else 1)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            normalizer = cls(channels, kernel, float(slices.mean()), float(slices.std()) or 1)
        quicken(normalizer.to(slices.device))
        return normalizer

    def forward(self, windows: Tensor) -> Tensor:
        x = (windows - self.mean) / self.std
        for convolution, sharpness in zip(self.hidden, self.sharpness, strict=True):
            x = convolution(x)
            x = (x * x * -sharpness.square().to(x.dtype)).exp()
        return windows + self.std * self.last(x)
