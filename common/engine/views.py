"""Other views of (N, C, H, W) slices, in which the same anatomy should be found."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from nibabel.affines import from_matvec
from torch import Tensor


@dataclass(frozen=True)
class View:
    """Every slice turned and zoomed about its centre. The edge is repeated.

    Attributes:
        nearest: take the nearest pixel, so that the view has no intensity that the scan lacks.
    """

    degrees: float = 0.0
    zoom: float = 1.0
    nearest: bool = False

    def __call__(self, slices: Tensor, rows: slice = slice(None), columns: slice = slice(None)) -> Tensor:
        """The view, or a window of it."""
        cos, sin = (f(math.radians(self.degrees)) / self.zoom for f in (math.cos, math.sin))
        height, width = slices.shape[2:]
        x, y = ((2 * torch.arange(n, device=slices.device) + 1) / n - 1 for n in (width, height))  # from −1 to 1
        x, y = x[columns], y[rows, None]
        grid = [cos * x - sin * height / width * y, sin * width / height * x + cos * y]
        mode = "nearest" if self.nearest else "bilinear"
        return F.grid_sample(slices, torch.stack(grid, -1).expand(len(slices), -1, -1, -1), mode, "border", False)

    def sources(self, height: int, width: int) -> np.ndarray:
        """For each pixel of a `nearest` view, the position in the slice that it shows."""
        return self(torch.arange(height * width).view(1, 1, height, width).float()).flatten().int().numpy()

    def matrix(self, height: int, width: int) -> np.ndarray:
        """4 × 4, from a slice, a row and a column of the view to those that it shows."""
        cos, sin = (f(math.radians(self.degrees)) / self.zoom for f in (math.cos, math.sin))
        linear, centre = np.array([[1, 0, 0], [0, cos, sin], [0, -sin, cos]]), (np.array([1, height, width]) - 1) / 2
        return from_matvec(linear, centre - linear @ centre)
