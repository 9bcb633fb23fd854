"""Random changes of intensity, drawn from torch's global generator.

Each takes normalized (B, S, H, W) stacks of one channel's neighbouring slices, and treats a stack's slices alike.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

_ALL = (1, 2, 3)


def uniform(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)


def bias_field(images: Tensor) -> Tensor:
    """Multiply by a smooth field, as a receive coil does."""
    coarse = 0.5 * uniform(images, len(images), 1, 4, 4)
    return _times(images, F.interpolate(coarse, images.shape[2:], mode="bicubic", align_corners=True).exp())


def local_coil(images: Tensor) -> Tensor:
    """A dark disc in a bright ring, as around a coil or a device inside the body."""
    (row, column), radius, gain = 0.4 * _draw(images, 2), 0.12 * (0.5 * _draw(images)).exp(), 1 + _draw(images)
    rows, columns = (torch.linspace(-1, 1, size, device=images.device) for size in images.shape[2:])
    distance = ((rows[:, None] - row) ** 2 + (columns - column) ** 2) / radius**2
    return _times(images, (1 + gain / (1 + (distance - 1).abs())) * (2 * distance - 1).clamp(0.1, 1))


def intensity_curve(images: Tensor) -> Tensor:
    """Map the range through a rising, piecewise-linear curve."""
    return _through(images, _rising(images))


def inversion(images: Tensor) -> Tensor:
    """Map the body through a falling curve. Air stays dark, with no bright rim that would give the change away."""
    inverted = _through(images, 1 - 0.9 * _rising(images))
    near_air = F.max_pool2d((images < images.amin(_ALL, keepdim=True) + 0.15).float(), 3, stride=1, padding=1)
    return torch.lerp(inverted, inverted.minimum(images), near_air)


def suppression(images: Tensor, structures: Tensor) -> Tensor:
    """Turn the brightest tissue dark, as fluid or fat suppression does, but mostly spare the labelled structures."""
    low, high = images.amin(_ALL, keepdim=True), images.amax(_ALL, keepdim=True)
    knee = torch.lerp(low, high, 0.65 + 0.15 * _draw(images))
    folded = images.minimum(knee - (2 + _draw(images)) * (images - knee)).maximum(low)
    return torch.lerp(folded, images, _box(_box(structures)) * (0.75 + 0.25 * _draw(images)))


def class_curves(images: Tensor, labels: Tensor) -> Tensor:
    """Give each class a curve, a gain and an offset of its own, in some parts of the slice more than in others."""
    count, classes = len(images), int(labels.max()) + 1
    levels = _rising(images.new_empty(count * classes, 0), knots=3)
    falls = uniform(images, count, classes) < 0
    falls[:, 0] = False  # the background has `inversion`
    levels = torch.where(falls.view(-1, 1), 1 - levels, levels)
    gain, offset = uniform(images, 2, count * classes, 1)
    table = F.interpolate(((1 + 0.2 * gain) * levels + 0.25 * offset)[:, None], 256, mode="linear", align_corners=True)
    low, high = images.amin(_ALL, keepdim=True), images.amax(_ALL, keepdim=True)
    position = ((images - low) * (255 / (high - low).clamp(min=1e-6)) + 0.5).long() + 256 * labels.long()
    changed = low + (high - low) * table.view(count, -1).gather(1, position.flatten(1)).view_as(images).clamp(min=0)
    share = F.interpolate(uniform(images, count, 1, 3, 3), images.shape[2:], mode="bilinear", align_corners=True)
    return images + (0.5 + 0.7 * share).clamp(0, 1) * _box(changed - images) * (2 * (images - low)).clamp(max=1)


def blur(images: Tensor) -> Tensor:
    return torch.lerp(images, _box(images), 0.5 + 0.5 * _draw(images))


def random_convolution(images: Tensor) -> Tensor:
    """Blend with a copy that went through a random 3 × 3 filter of unit gain: another sharpness and texture."""
    kernels = 0.3 * uniform(images, len(images), 1, 3, 3)
    kernels += (1 - kernels.sum((2, 3), keepdim=True)) / 9
    padded = F.pad(images.transpose(0, 1), (1, 1, 1, 1), mode="replicate")
    return torch.lerp(images, F.conv2d(padded, kernels, groups=len(kernels)).transpose(0, 1), _draw(images))


def noise(images: Tensor) -> Tensor:
    """Change the gain and offset, and add Gaussian noise."""
    gain, offset, level = _draw(images, 3)
    return images * (0.3 * gain).exp() + 0.3 * offset + 0.2 * level * torch.randn_like(images)


def _draw(images: Tensor, *count: int) -> Tensor:
    """From −1 to 1, one value per stack."""
    return uniform(images, *count, len(images), 1, 1, 1)


def _times(images: Tensor, field: Tensor) -> Tensor:
    low = images.amin(_ALL, keepdim=True)
    return low + (images - low) * field


def _box(images: Tensor) -> Tensor:
    return F.avg_pool2d(images, 3, stride=1, padding=1, count_include_pad=False)


def _rising(images: Tensor, knots: int = 6) -> Tensor:
    rises = (1.2 * uniform(images, len(images), knots)).exp()
    return F.pad((rises / rises.sum(1, keepdim=True)).cumsum(1), (1, 0))


def _through(images: Tensor, levels: Tensor) -> Tensor:
    """Map each stack's range through (B, knots + 1) evenly spaced levels in [0, 1], onto the same range."""
    low, high = images.amin(_ALL, keepdim=True), images.amax(_ALL, keepdim=True)
    table = F.interpolate(levels[:, None], 1024, mode="linear", align_corners=True)[:, 0]
    position = ((images - low) * (1023 / (high - low).clamp(min=1e-6)) + 0.5).flatten(1).long()
    return low + (high - low) * table.gather(1, position).view_as(images)
