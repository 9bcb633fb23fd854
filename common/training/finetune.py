"""SSDA⁻: fine-tune a copy of the segmenter on the clones of a few labelled target subjects (Basak and Yin, 2.3)."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from monai.transforms import MapTransform
from torch import Tensor

from ..data.notes import Data
from ..data.subjects import Subject
from ..errors import InputError
from ..inferers.clone import CloneInferer, require_vae
from ..model.file import Model
from ..precision import forward
from ..settings import as_count, as_flag, as_number
from .recipe import make_loss


def add_finetuned(*, model: Model, clone: bool = True) -> Model:
    """Give the model a copy of its source segmenter, its only trainable part.

    Args:
        clone: false fine-tunes on the scans themselves, the control for what the clone adds.
    """
    require_vae(model)
    model.card = replace(model.card, finetuned_on="clones" if as_flag("clone", clone) else "scans")
    model.requires_grad_(False)
    model.finetuned = copy.deepcopy(model.segmenter).requires_grad_()
    return model


class CloneSlicesd(MapTransform):
    """Replace a scan on the model's grid with what its fine-tuned segmenter will be shown at inference."""

    def __init__(self, keys: str, network: Model, seed: int = 0) -> None:
        super().__init__(keys)
        self.network = network
        self.inferer = CloneInferer(finetuned=True, seed=seed)

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        slices = data[key].as_tensor().movedim(3, 0).contiguous().to(next(self.network.parameters()).device)
        return {**data, key: self.inferer.clone(self.network, slices)[0].movedim(0, 3).cpu()}


class Views(NamedTuple):
    """Logits on whole slices and on slices cut down to one class; None for a loss that is switched off."""

    whole: Tensor | None
    local: Tensor | None
    local_labels: Tensor


class LocalGlobalInferer(Inferer):
    """Show the fine-tuned segmenter each slice, and each slice with all but one class's dilated mask set to zero.

    Args:
        dilation: in pixels.
    """

    def __init__(self, *, global_loss: bool = True, local_loss: bool = True, dilation: int = 4) -> None:
        self.global_loss, self.local_loss = as_flag("global_loss", global_loss), as_flag("local_loss", local_loss)
        self.dilation = as_count("dilation", dilation)
        if not (self.global_loss or self.local_loss):
            raise InputError("global_loss and local_loss are both false, which leaves nothing to learn. Keep one.")

    def __call__(self, inputs: Tensor, network: Model, labels: Tensor) -> Views:  # type: ignore[override]
        assert network.finetuned is not None
        whole = forward(network.finetuned, inputs, tuned=True) if self.global_loss else None
        chosen = torch.randint(1, len(network.card.codes), (len(labels), 1, 1, 1), device=labels.device)
        masks = (labels == chosen).float()
        local = None
        if self.local_loss:
            dilated = F.max_pool2d(masks, 2 * self.dilation + 1, stride=1, padding=self.dilation)
            # In eval mode, as these images are like no scan and would spoil BatchNorm's running statistics.
            local = forward(network.finetuned.eval(), inputs * dilated, tuned=True)
        return Views(whole, local, labels * masks)


@dataclass
class LocalGlobalLoss:
    """γ · Σ_c CE(local) + δ · loss(whole) (Eq. 10). The sum is estimated from one random class per slice."""

    loss: str | Callable
    gamma: float = 0.5
    delta: float = 0.5

    def __post_init__(self) -> None:
        self.gamma, self.delta = as_number("gamma", self.gamma), as_number("delta", self.delta)
        self.whole_loss = make_loss(self.loss)

    def __call__(self, views: Views, labels: Tensor) -> Tensor:
        total = labels.new_zeros(())
        if views.whole is not None:
            total = total + self.delta * self.whole_loss(views.whole, labels)
        if views.local is not None:
            classes = views.local.shape[1] - 1
            total = total + self.gamma * classes * F.cross_entropy(views.local, views.local_labels[:, 0].long())
        return total


def finetuning_rate(learning_rate: float | None, subjects: list[Subject]) -> float:
    """By default the rate grows with the evidence: one subject is soon learnt by heart."""
    return min(1e-3, 2e-4 * max(len(subjects), 1)) if learning_rate is None else learning_rate


class BlendWithSource:
    """At the end, average the fine-tuned weights with the source's, so that a few subjects do not undo what it knew.

    Args:
        weight: the source's share. By default it counts as one more subject.
    """

    def __init__(self, *, weight: float | None, subjects: list[Subject]) -> None:
        self.weight = 1 / (len(subjects) + 1) if weight is None else as_number("source_weight", weight, most=1)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        source = engine.network.segmenter.state_dict()
        for name, tensor in engine.network.finetuned.state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(source[name], self.weight)
