"""The parts of a training run that its settings choose."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from monai.handlers import MeanDice
from monai.losses import DiceCELoss, DiceFocalLoss
from monai.networks import one_hot

from ..precision import channels_last
from ..settings import as_choice, as_count, as_device, as_number
from .augmentation import RECIPES

_DICE: dict[str, Any] = {"include_background": False, "to_onehot_y": True, "softmax": True, "batch": True}
LOSSES: dict[str, Callable[[], Callable]] = {
    "dice_ce": partial(DiceCELoss, **_DICE),
    "dice_focal": partial(DiceFocalLoss, **_DICE),
    "cross_entropy": lambda: DiceCELoss().ce,
}


def make_loss(loss: str | Callable) -> Callable:
    """The loss of this name, or `loss` itself: any function of (B, K, H, W) logits and (B, 1, H, W) class indices."""
    return loss if callable(loss) else as_choice("loss", loss, LOSSES)()


def count_epochs(epochs: int | None, device: str, *, on_cpu: int | str, on_gpu: int) -> int:
    """The setting, or the device's default. `on_cpu` may name the augmentation whose default it is."""
    if isinstance(on_cpu, str):
        on_cpu = as_choice("augmentation", on_cpu, RECIPES).cpu_epochs
    if epochs is None:
        return on_cpu if as_device(device).type == "cpu" else on_gpu
    return as_count("epochs", epochs, least=1)


def make_optimizer(network: torch.nn.Module, learning_rate: float) -> torch.optim.Optimizer:
    rate = as_number("learning_rate", learning_rate, least=1e-9, most=1)
    return torch.optim.AdamW([p for p in network.parameters() if p.requires_grad], rate, fused=True)


def place(network: torch.nn.Module, device: str) -> torch.nn.Module:
    return channels_last(network.to(as_device(device)))


def validation_dice() -> MeanDice:
    """Mean 3D Dice over the foreground classes, on the model's grid."""

    def one_hot_pair(output: dict) -> tuple[torch.Tensor, torch.Tensor]:
        classes = output["pred"].shape[1]
        return one_hot(output["pred"].max(1, keepdim=True).indices, classes), one_hot(output["label"], classes)

    return MeanDice(include_background=False, output_transform=one_hot_pair, save_details=False)
