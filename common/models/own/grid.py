"""The way from a scan's grid to that of one of our models: lay out, resample, pad evenly."""

from dataclasses import dataclass

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ...data.geometry import Slicing
from ...data.resampling import resample, resized
from ...shape import whole


@dataclass(frozen=True)
class Grid:
    """Shapes are (rows, columns, slices).

    Attributes:
        native: of the scan, once laid out.
        resampled: at the model's spacing.
        padded: what the network sees.
    """

    slicing: Slicing
    native: tuple[int, ...]
    resampled: tuple[int, ...]
    padded: tuple[int, ...]

    @property
    def margins(self) -> np.ndarray:
        """The padding before each axis."""
        return np.subtract(self.padded, self.resampled) // 2

    def matrix(self, shape: tuple[int, ...]) -> np.ndarray:
        """From an index in the file, which has this shape, to one in the padded volume."""
        matrix = resized(whole(self.native), self.resampled) @ self.slicing.matrix(shape)
        matrix[:3, 3] += self.margins
        return matrix

    def resample(self, laid_out: Tensor) -> Tensor:
        """Resample the result of `slicing.apply` to the model's spacing."""
        size = self.resampled[:2]
        antialias = size[0] < self.native[0] or size[1] < self.native[1]
        planes = F.interpolate(laid_out.movedim(3, 0), size, mode="bilinear", antialias=antialias).movedim(0, 3)
        return resample(planes, resized(whole(self.resampled), planes.shape[1:]), self.resampled)

    def pad(self, volume: Tensor) -> Tensor:
        """Repeat the edge, as training's augmentation does. A black frame would skew the subject's statistics."""
        top, left, _ = self.margins
        bottom, right, _ = np.subtract(self.padded, self.resampled) - self.margins
        return F.pad(volume.movedim(3, 0), (left, right, top, bottom), "replicate").movedim(0, 3)
