"""Whole slices for a loss, when a step predicts only a window of them."""

import math

import torch
from torch import Tensor

from ..models.prediction import Prediction, activate
from ..shape import Box, whole

MOST_VALUES = 2**27


def fitting_stride(prediction: Prediction, least: int) -> int:
    """At which a `Canvas` fits in memory."""
    return max(least, math.ceil(math.sqrt((len(prediction.regions) + 1) * math.prod(prediction.shape) / MOST_VALUES)))


class Canvas:
    """The latest (slices, K, rows, columns) probabilities of a scan, at every `stride`-th row and column.

    Only the window that is laid in has a gradient, but a class ratio or a centroid means what it does for a 2D network,
    however the windows cut the structure.
    """

    def __init__(self, prediction: Prediction, stride: int, device: torch.device) -> None:
        count, *plane = prediction.shape
        self.stride = stride
        boxes = ((slice(n, n + 1), *whole(plane)) for n in range(count))
        logits = torch.stack([prediction.logits(box)[:, 0, ::stride, ::stride].clone() for box in boxes])
        self.probs = activate(logits.to(device), 1, overlapping=prediction.overlapping)

    def lay(self, slices: Tensor, window: Box, probs: Tensor) -> Tensor:
        """These slices, with new probabilities in the rows and columns of a window that starts on the stride."""
        (top, left), result = (span.start // self.stride for span in window[1:]), self.probs[slices]
        result[:, :, top : top + probs.shape[2], left : left + probs.shape[3]] = probs
        self.probs[slices] = result.detach()
        return result
