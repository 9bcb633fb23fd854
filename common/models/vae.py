"""The edge-guided VAE (Basak and Yin, MICCAI 2024, section 2.1). It is fully convolutional."""

import itertools
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from monai.networks.blocks import Convolution
from monai.transforms import SobelGradients
from monai.utils import convert_to_tensor
from torch import Tensor, nn

EDGE_WINDOW = 4  # the local contrast is measured over 3 × 3 blocks of this many pixels across
EDGE_FLOOR = 0.05  # in standardized intensity per pixel; weaker gradients are not raised to full strength


def sobel(slices: Tensor) -> Tensor:
    gradients = SobelGradients(padding_mode="replicate")(slices.flatten(0, 1))
    return torch.hypot(*convert_to_tensor(gradients, track_meta=False).chunk(2)).view_as(slices)


def edge_map(slices: Tensor) -> Tensor:
    """Sobel magnitude over its local mean: the same for a slice and its negative, and nearly so at any contrast."""
    magnitude = sobel(slices)
    local = F.avg_pool2d(F.avg_pool2d(magnitude, EDGE_WINDOW), 3, stride=1, padding=1, count_include_pad=False)
    return magnitude / (F.interpolate(local, slices.shape[2:], mode="bilinear") + EDGE_FLOOR)


class EdgeVAE(nn.Module):
    """Decodes a latent code and a slice's edges into a source-like slice.

    Args:
        widths: channels at 1/2, 1/4, 1/8 and 1/16 of the slice's size.
        latent_channels: of the code, which is at 1/16.
        edges: false leaves the edges out, as in the paper's ablation.
        local_edges: false takes the plain Sobel magnitude, as the paper does.
        scale: the mean and standard deviation of the segmenter's inputs. The VAE itself works on standardized ones.
    """

    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        latent_channels: int,
        edges: bool,
        local_edges: bool = True,
        scale: Sequence[float] = (0, 1),
    ) -> None:
        super().__init__()
        self.mean, self.std, self.divisor = float(scale[0]), float(scale[1]), 2 ** len(widths)
        self.local_edges = local_edges
        steps = list(itertools.pairwise([channels, *widths]))
        self.encoder = nn.Sequential(
            *(_block(a, b, stride=2) for a, b in steps),
            _block(widths[-1], widths[-1]),
            nn.Conv2d(widths[-1], 2 * latent_channels, 1),
        )
        self.edge_levels = nn.ModuleList(nn.Sequential(_block(a, b, stride=2), _block(b, b)) for a, b in steps if edges)
        # Coarsest first. A level convolves the one below and its edge features apart, which equals one convolution
        # over the two concatenated, so that the edges' half is done once for a whole search.
        rising = list(itertools.pairwise([latent_channels, *reversed(widths)]))
        self.edge_inputs = nn.ModuleList(nn.Conv2d(b, b, 1, bias=False) for _, b in rising if edges)
        self.inputs = nn.ModuleList(nn.Conv2d(a, b, 1, bias=False) for a, b in rising)
        self.levels = nn.ModuleList(nn.Sequential(nn.BatchNorm2d(b), nn.ReLU(True), _block(b, b)) for _, b in rising)
        self.head = nn.Sequential(nn.Conv2d(widths[0], 4 * channels, 3, padding=1), nn.PixelShuffle(2))

    def take(self, slices: Tensor) -> Tensor:
        """The segmenter's slices, standardized and padded to a size that the VAE takes."""
        return self.pad((slices - self.mean) / self.std)

    def pad(self, slices: Tensor) -> Tensor:
        rows, columns = (-size % self.divisor for size in slices.shape[2:])
        return F.pad(slices, (0, columns, 0, rows), "replicate")

    def give(self, clones: Tensor, like: Tensor) -> Tensor:
        """Undo `take`."""
        return clones[..., : like.shape[2], : like.shape[3]] * self.std + self.mean

    def encode(self, slices: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and log variance of the code."""
        mean, log_variance = self.encoder(slices).float().chunk(2, 1)
        return mean, log_variance.clamp(-12, 4)

    def edge_features(self, slices: Tensor) -> list[Tensor]:
        """What the edges add to each level of the decoder, coarsest first."""
        if not self.edge_levels:
            return []
        with torch.autocast(slices.device.type, enabled=False):
            edges = edge_map(slices) if self.local_edges else sobel(slices)
        _, *pyramid = itertools.accumulate(self.edge_levels, lambda x, level: level(x), initial=edges)
        return [project(x) for project, x in zip(self.edge_inputs, reversed(pyramid), strict=True)]

    def decode(self, code: Tensor, edge_features: list[Tensor]) -> Tensor:
        x = code
        for n, (project, level) in enumerate(zip(self.inputs, self.levels, strict=True)):
            x = F.interpolate(project(x), scale_factor=2.0) if n else project(x)
            x = level(x + edge_features[n] if edge_features else x)
        return self.head(x).float()


def _block(in_channels: int, out_channels: int, stride: int = 1) -> nn.Module:
    return Convolution(2, in_channels, out_channels, stride, norm="batch", act=("relu", {"inplace": True}), bias=False)
