"""Random changes to a batch of normalized (B, C, S, H, W) stacks of slices, and to its labels.

Those are (B, S, H, W) or, for a slice with its neighbours, (B, 1, H, W).
They work on whole batches, on the training device: slice-by-slice transforms cost as much as the network's own step.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from . import intensities as change
from .intensities import uniform

Augmentation = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


def affine(images: Tensor, labels: Tensor, *, bend: float = 0.0) -> tuple[Tensor, Tensor]:
    """Turn by up to 20°, zoom by up to 28 %, shear a little, and move by up to 8 % of the slice.

    Args:
        bend: also move each point of a 5 × 5 lattice by up to this share of the slice's half-width.
    """
    count, _, rows, columns = labels.shape
    angle, zoom = math.radians(20) * uniform(images, count), (0.25 * uniform(images, count, 1, 1)).exp()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(count, 2, 2)
    aspect = images.new_tensor([[1, rows / columns], [columns / rows, 1]])  # grid coordinates span −1 to 1 on each axis
    linear = aspect * (zoom * turn + 0.06 * uniform(images, count, 2, 2))
    matrix = torch.cat([linear, 0.16 * uniform(images, count, 2, 1)], 2)
    grid = F.affine_grid(matrix, list(labels.shape), align_corners=False)
    if bend:
        lattice = bend * uniform(images, count, 2, 5, 5)
        grid += F.interpolate(lattice, (rows, columns), mode="bilinear", align_corners=True).movedim(1, 3)
    return (
        F.grid_sample(images.flatten(1, 2), grid, "bilinear", "border", align_corners=False).view_as(images),
        F.grid_sample(labels.float(), grid, "nearest", "border", align_corners=False),
    )


def other_scanner(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each change of intensity is made on its own random half of the stacks."""
    images, labels = affine(images, labels)
    stacks = images.flatten(0, 1)
    for function in (change.intensity_curve, change.bias_field, change.random_convolution, change.noise):
        stacks = _sometimes(function, 0.5, stacks)
    return stacks.view_as(images), labels


def other_sequence(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    images, labels = affine(images, labels, bend=0.1)
    return disguise(images, labels), labels


def disguise(images: Tensor, labels: Tensor) -> Tensor:
    """Another sequence's look, with contrasts that are folded or inverted too. As at test time, it is standardized."""
    stacks = images.flatten(0, 1)
    std, mean = _std_mean(stacks)
    stacks = _sometimes(
        lambda x: x[:, 1:2].expand_as(x), 0.05 * (stacks.shape[1] > labels.shape[1]), stacks
    )  # a scan of one slice
    stacks = _sometimes(change.suppression, 0.3, stacks, (labels > 0).float().repeat_interleave(images.shape[1], 0))
    stacks = _sometimes(change.class_curves, 0.25, stacks, labels.repeat_interleave(images.shape[1], 0))
    for function, chance in {
        change.inversion: 0.25,
        change.intensity_curve: 0.4,
        change.bias_field: 0.3,
        change.local_coil: 0.2,
        change.blur: 0.3,
        change.random_convolution: 0.3,
    }.items():
        stacks = _sometimes(function, chance, stacks)
    new_std, new_mean = _std_mean(stacks)
    stacks = (stacks - new_mean) * (std / (new_std + 1e-3)) + mean
    return _sometimes(change.noise, 0.5, stacks).view_as(images)


@dataclass(frozen=True)
class Recipe:
    """All that the `augmentation` setting chooses.

    Attributes:
        source: for training a source model.
        later: for fine-tuning, where the contrast is known.
        foreground: the least share of a source model's training slices that hold a structure.
        context: mm to the slices before and after that the network sees too; 0 for none.
        network: the default one. MONAI's UNet, the papers' kind, learns less from so varied a diet.
        cpu_epochs: the default length of source training on a CPU.
    """

    source: Augmentation
    later: Augmentation
    foreground: float
    context: float
    network: str
    cpu_epochs: int


RECIPES = {
    "robust": Recipe(other_sequence, other_scanner, foreground=0.6, context=4.0, network="CompactUNet", cpu_epochs=40),
    "paper": Recipe(affine, affine, foreground=1 / 3, context=0.0, network="UNet", cpu_epochs=24),
}


def _sometimes(function: Callable[..., Tensor], chance: float, stacks: Tensor, *more: Tensor) -> Tensor:
    """Change each stack with this chance. The choice is made on the CPU, so a GPU never has to wait for it."""
    if not len(chosen := (torch.rand(len(stacks)) < chance).nonzero()[:, 0]):
        return stacks
    return stacks.index_put((chosen,), function(stacks[chosen], *(tensor[chosen] for tensor in more)))


def _std_mean(stacks: Tensor) -> tuple[Tensor, Tensor]:
    """On a CPU, `torch.std_mean` takes a twentieth of a whole training step."""
    mean = stacks.mean((1, 2, 3), keepdim=True)
    return (stacks - mean).square().mean((1, 2, 3), keepdim=True).sqrt(), mean
