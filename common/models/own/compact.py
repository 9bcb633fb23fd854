"""A small UNet that has few weights at its coarse levels, and a wide decoder at half resolution."""

import itertools
from collections.abc import Sequence

import torch.nn.functional as F
from monai.networks.blocks import Convolution
from torch import Tensor, nn


class CompactUNet(nn.Module):
    """Nothing but the logits is ever at full resolution, which makes it quick on a CPU.

    Args:
        channels: at 1/2, 1/4 and so on of the slice's size.
    """

    def __init__(
        self, spatial_dims: int, in_channels: int, out_channels: int, channels: Sequence[int], norm: str = "batch"
    ) -> None:
        super().__init__()
        if spatial_dims != 2:
            raise ValueError("it is a 2D network. Choose another network_name.")

        def block(a: int, b: int, stride: int = 1) -> nn.Module:
            return Convolution(spatial_dims, a, b, stride, norm=norm, act=("relu", {"inplace": True}), bias=False)

        steps = list(itertools.pairwise([in_channels, *channels]))
        self.down = nn.ModuleList(nn.Sequential(block(a, b, stride=2), block(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1, bias=False) for a, b in reversed(steps[1:]))
        self.up = nn.ModuleList(block(a, a) for a, _ in reversed(steps[1:]))
        self.head = nn.Sequential(
            block(channels[0], channels[0]), nn.Conv2d(channels[0], 4 * out_channels, 3, padding=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for level in self.down:
            x = level(x)
            skips.append(x)
        skips.pop()
        for narrow, level in zip(self.narrow, self.up):  # noqa: B905 - TorchScript's zip has no `strict`
            x = level(skips.pop() + F.interpolate(narrow(x), scale_factor=2.0))
        return F.pixel_shuffle(self.head(x), 2)
