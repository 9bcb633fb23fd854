"""The parts of a training run that its settings choose."""

import torch
from ignite.metrics import Average
from monai.inferers import Inferer
from torch import Tensor, nn

from ..data.classes import Classes
from ..data.labels import mean_dice
from ..engine.precision import channels_last, forward, plain
from ..models.segmenter import Segmenter
from ..settings import as_choice, as_count, as_device, as_number
from .augmentation import RECIPES
from .profiles import FAST, TrainingProfile


class TunedInferer(Inferer):
    """One tuned forward pass, for training. MONAI's own `amp` covers CUDA only."""

    def __init__(self, profile: TrainingProfile = FAST) -> None:
        self.tuned = profile.tuned

    def __call__(self, inputs: Tensor, network: nn.Module) -> Tensor:  # type: ignore[override]
        return plain(forward(network, inputs, tuned=self.tuned))


def count_epochs(epochs: int | None, device: str, *, on_cpu: int | str, on_gpu: int) -> int:
    """The setting, or the device's default. `on_cpu` may name the augmentation whose default it is."""
    if isinstance(on_cpu, str):
        on_cpu = as_choice("augmentation", on_cpu, RECIPES).cpu_epochs
    if epochs is None:
        return on_cpu if as_device(device).type == "cpu" else on_gpu
    return as_count("epochs", epochs, least=1)


def make_optimizer(
    network: torch.nn.Module, learning_rate: float, profile: TrainingProfile = FAST
) -> torch.optim.Optimizer:
    rate = as_number("learning_rate", learning_rate, least=1e-9, most=1)
    return profile.optimizer([p for p in network.parameters() if p.requires_grad], rate)


def place(network: torch.nn.Module, device: str) -> torch.nn.Module:
    return channels_last(network.to(as_device(device)))


def steps_for_each_fold(model: Segmenter, steps: int) -> int:
    return steps * len(model.members())


def validation_dice(classes: Classes) -> Average:
    """Mean 3D Dice over the classes that each label holds, on the model's grid."""

    def dice(output: dict) -> float:
        found = output["pred"].meta["result"]
        truth = output["label"][0, 0].movedim(found.placement.across, 0).cpu().numpy()
        return mean_dice(found.prediction.masks, truth, classes)

    return Average(dice)
