"""Other views of (N, C, H, W) slices, in which the same anatomy should be found."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class View:
    """Every slice turned and zoomed about its centre, and moved by a share of its half-width. The edge is repeated.

    Attributes:
        nearest: take the nearest pixel, so that the view has no intensity that the scan lacks.
    """

    degrees: float = 0.0
    zoom: float = 1.0
    shift: tuple[float, ...] = (0.0, 0.0)
    nearest: bool = False

    def __call__(self, slices: Tensor, rows: slice = slice(None), columns: slice = slice(None)) -> Tensor:
        """The view, or a window of it."""
        cos, sin = (f(math.radians(self.degrees)) / self.zoom for f in (math.cos, math.sin))
        height, width = slices.shape[2:]
        x, y = ((2 * torch.arange(n, device=slices.device) + 1) / n - 1 for n in (width, height))  # from −1 to 1
        x, y = x[columns], y[rows, None]
        grid = [cos * x - sin * height / width * y + self.shift[0], sin * width / height * x + cos * y + self.shift[1]]
        mode = "nearest" if self.nearest else "bilinear"
        return F.grid_sample(slices, torch.stack(grid, -1).expand(len(slices), -1, -1, -1), mode, "border", False)

    def sources(self, height: int, width: int) -> np.ndarray:
        """For each pixel of a `nearest` view, the position in the slice that it shows."""
        return self(torch.arange(height * width).view(1, 1, height, width).float()).flatten().int().numpy()


def body(slices: Tensor) -> Tensor:
    """Where a scan is brighter than its air."""
    low, high = slices.amin((0, 2, 3), keepdim=True), slices.amax((0, 2, 3), keepdim=True)
    return slices > low + 0.01 * (high - low)


def gamma(slices: Tensor, power: float) -> Tensor:
    """Raise each channel to a power, and give the body back its mean and standard deviation."""
    curved, inside = (slices - slices.amin((0, 2, 3), keepdim=True)).pow_(power), body(slices)
    (mean, std), (old_mean, old_std) = statistics(curved, inside), statistics(slices, inside)
    return curved.sub_(mean).mul_(old_std / std).add_(old_mean)


def statistics(slices: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation inside a mask. No copy of the scan is made."""
    parts = list(zip(slices.split(16), inside.split(16), strict=True))
    count = torch.stack([mask.count_nonzero((0, 2, 3)) for _, mask in parts]).sum(0).clamp(min=1)[:, None, None]
    mean = torch.stack([(x * mask).sum((0, 2, 3)) for x, mask in parts]).sum(0)[:, None, None] / count
    squares = torch.stack([((x - mean).square() * mask).sum((0, 2, 3)) for x, mask in parts]).sum(0)
    return mean, (squares[:, None, None] / count + 1e-12).sqrt()
