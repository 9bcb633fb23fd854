"""The denoising autoencoder of masks (Karani et al., Medical Image Analysis 2021). It works in 3D, on coarse cells."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from monai.networks.nets import UNet
from torch import Tensor, nn

from ..data.resampling import resample, resized
from ..shape import whole


class Denoiser(nn.Module):
    """From (B, classes, slices, rows, columns) masks to the logits of plausible ones. Each class has its own sigmoid.

    Args:
        spacing: of its cells, in mm.
        window: the cells that it was trained on at a time.
    """

    def __init__(self, classes: int, *, spacing: Sequence[float], window: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        self.spacing, self.window, self.divisor = list(spacing), list(window), 2 ** (len(widths) - 1)
        self.network = UNet(3, classes, classes, widths, [2] * (len(widths) - 1), num_res_units=1, norm="batch")

    def forward(self, masks: Tensor) -> Tensor:
        return self.network(masks)

    def to_cells(self, labels: Tensor, spacing: Sequence[float]) -> Tensor:
        """Of (slices, rows, columns) labels with this spacing. The cells span the same field of view."""
        shape = np.maximum(np.round(np.multiply(labels.shape, spacing) / self.spacing), 1).astype(int).tolist()
        to_labels = np.linalg.inv(resized(whole(labels.shape), shape))
        return resample(labels[None], to_labels, shape, nearest=(0, 1, 2))[0]

    @torch.no_grad()
    def denoise(self, masks: Tensor) -> Tensor:
        """The probabilities for one scan's (classes, ...) masks, of any size."""
        margins = [n for size in masks.shape[:0:-1] for n in (0, -size % self.divisor)]
        return self(F.pad(masks.float(), margins)[None])[0, :, *whole(masks.shape[1:])].sigmoid()
