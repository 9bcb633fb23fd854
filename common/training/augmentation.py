"""Random changes to a batch of normalized (B, C, H, W) slices, drawn per slice from torch's global generator.

They work on whole batches, on the training device: slice-by-slice transforms cost as much as the network's own step.
"""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

Augmentation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def affine(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Turn by up to 20°, zoom by up to 28 %, shear a little, and move by up to 8 % of the slice."""
    count, _, rows, columns = images.shape
    angle, zoom = math.radians(20) * _uniform(images, count), (0.25 * _uniform(images, count, 1, 1)).exp()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    aspect = images.new_tensor([[1, rows / columns], [columns / rows, 1]])  # grid coordinates span −1 to 1 on each axis
    linear = aspect * (zoom * turn + 0.06 * _uniform(images, count, 2, 2))
    matrix = torch.cat([linear, 0.16 * _uniform(images, count, 2, 1)], 2)
    grid = F.affine_grid(matrix, list(images.shape), align_corners=False)
    return (
        F.grid_sample(images, grid, "bilinear", "border", align_corners=False),
        F.grid_sample(labels.float(), grid, "nearest", "border", align_corners=False),
    )


def bias_field(images: Tensor) -> Tensor:
    """Multiply by a smooth field, as a receive coil does."""
    low = images.amin((2, 3), keepdim=True)
    coarse = 0.5 * _uniform(images, len(images), 1, 4, 4)
    return low + (images - low) * F.interpolate(coarse, images.shape[2:], mode="bicubic", align_corners=True).exp()


def intensity_curve(images: Tensor, knots: int = 6) -> Tensor:
    """Map each slice's range through a rising, piecewise-linear curve."""
    rises = (1.2 * _uniform(images, *images.shape[:2], knots)).exp()
    return _through(images, F.pad((rises / rises.sum(2, keepdim=True)).cumsum(2), (1, 0)))


def other_contrast(images: Tensor, knots: int = 6) -> Tensor:
    """Map the body through a curve that may rise, fall or do both, as another sequence would. Air stays dark."""
    slope = _uniform(images, *images.shape[:2], 1)
    levels = slope * torch.linspace(-1, 1, knots + 1, device=images.device) + 0.5 * _uniform(
        images, *images.shape[:2], knots + 1
    )
    levels = levels - levels.amin(2, keepdim=True)
    low = images.amin((2, 3), keepdim=True)
    return torch.lerp(low, _through(images, levels / levels.amax(2, keepdim=True)), (2 * (images - low)).clamp(max=1))


def random_convolution(images: Tensor) -> Tensor:
    """Blend with a copy that went through a random 3 × 3 filter of unit gain: another sharpness and texture."""
    planes = images.flatten(0, 1)[None]
    kernels = 0.3 * _uniform(images, planes.shape[1], 1, 3, 3)
    kernels += (1 - kernels.sum((2, 3), keepdim=True)) / 9
    filtered = F.conv2d(F.pad(planes, (1, 1, 1, 1), mode="replicate"), kernels, groups=len(kernels)).view_as(images)
    return torch.lerp(images, filtered, _uniform(images, len(images), 1, 1, 1))


def noise(images: Tensor) -> Tensor:
    """Change the gain and offset, and add Gaussian noise."""
    gain, offset, level = _uniform(images, 3, len(images), 1, 1, 1)
    return images * (0.3 * gain).exp() + 0.3 * offset + 0.2 * level * torch.randn_like(images)


def restyle(images: Tensor) -> Tensor:
    """Another scanner's look: each change on its own random half of the slices."""
    for change in (intensity_curve, bias_field, random_convolution, noise):
        images = _sometimes(change, images, 0.5)
    return images


def disguise(images: Tensor) -> Tensor:
    """Another sequence's look. More `other_contrast` would help a VAE with inverted contrasts, and cost it the rest."""
    return _sometimes(noise, restyle(_sometimes(other_contrast, images, 0.25)), 0.5)


def robust(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    images, labels = affine(images, labels)
    return restyle(images), labels


AUGMENTATIONS: dict[str, Augmentation] = {"robust": robust, "paper": affine}


def _sometimes(change: Callable[[Tensor], Tensor], images: Tensor, chance: float) -> Tensor:
    return change(images).where(images.new_empty(len(images), 1, 1, 1).uniform_() < chance, images)


def _through(images: Tensor, levels: Tensor) -> Tensor:
    """Map each plane's range through (B, C, knots + 1) evenly spaced levels in [0, 1], onto the same range."""
    knots = levels.shape[2] - 1
    low, high = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    position = ((images - low) / (high - low).clamp(min=1e-6) * knots).flatten(2)
    left = position.long().clamp(max=knots - 1)
    curved = torch.lerp(levels.gather(2, left), levels.gather(2, left + 1), position - left)
    return low + (high - low) * curved.view_as(images)


def _uniform(like: Tensor, *shape: int) -> Tensor:
    return like.new_empty(shape).uniform_(-1, 1)
