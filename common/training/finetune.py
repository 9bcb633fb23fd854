"""SSDA⁻: fine-tune a copy of the segmenter on the clones of a few labelled target subjects (Basak and Yin, 2.3)."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.transforms import MapTransform
from torch import Tensor

from ..data.classes import Classes
from ..data.subjects import Subject
from ..engine.precision import device_of, forward, plain
from ..engine.scan import Scan
from ..errors import InputError
from ..methods.latent_clone import CloneInferer, require_vae
from ..models.segmenter import Segmenter
from ..settings import as_choice, as_count, as_flag, as_number
from .losses import LabelLoss
from .profiles import FAST, TrainingProfile

# A clone drops the target's contrast, from which labels could teach the most. A blend with the scan keeps some.
SHOWN = {"fast": "blends", "paper": "clones"}


def add_finetuned(*, model: Segmenter, clone: bool = True, profile: str = "fast") -> Segmenter:
    """Give the model a copy of its source segmenter, its only trainable part.

    Args:
        clone: false fine-tunes on the scans themselves, the control for what the clone adds.
    """
    if clone := as_flag("clone", clone):
        require_vae(model)
    shown = as_choice("profile", profile, SHOWN)
    model.card = replace(model.card, finetuned_on=shown if clone else "scans")
    model.requires_grad_(False)
    model.finetuned = copy.deepcopy(model.segmenter).requires_grad_()
    return model


class CloneSlicesd(MapTransform):
    """Replace a scan on the model's grid with what its fine-tuned segmenter will be shown at inference."""

    def __init__(self, keys: str, network: Segmenter, profile: str = "fast", seed: int = 0) -> None:
        super().__init__(keys)
        self.network = network
        self.inferer = CloneInferer(finetuned=True, profile=profile, seed=seed)

    def __call__(self, data: Mapping[Hashable, Any]) -> Mapping[Hashable, Any]:
        (key,) = self.keys
        scan = Scan.of(data[key][None])
        clones, _ = self.inferer.clone(self.network, scan.slices.to(device_of(self.network)))
        return {**data, key: MetaTensor(scan.to_volume(clones.cpu())).copy_meta_from(data[key])}


class Views(NamedTuple):
    """Logits on whole slices and on slices cut down to one class; None for a loss that is switched off."""

    whole: Tensor | None
    local: Tensor | None
    local_labels: Tensor


class LocalGlobalInferer(Inferer):
    """Show the fine-tuned segmenter each slice, and each slice with all but one class's dilated mask set to zero.

    Of several folds, each step trains one.

    Args:
        dilation: in pixels.
    """

    def __init__(
        self, *, global_loss: bool = True, local_loss: bool = True, dilation: int = 4, profile: TrainingProfile = FAST
    ) -> None:
        self.global_loss, self.local_loss = as_flag("global_loss", global_loss), as_flag("local_loss", local_loss)
        self.dilation, self.profile = as_count("dilation", dilation), profile
        if not (self.global_loss or self.local_loss):
            raise InputError("global_loss and local_loss are both false, which leaves nothing to learn. Keep one.")

    def __call__(self, inputs: Tensor, network: Segmenter, labels: Tensor) -> Views:  # type: ignore[override]
        card, members = network.card, network.members(finetuned=True)
        member = members[int(torch.randint(len(members), ()))] if len(members) > 1 else members[0]
        whole = plain(forward(member, inputs, tuned=self.profile.tuned)) if self.global_loss else None
        if self.profile.every_class:
            chosen = [k for k in range(1, len(card.codes)) for _ in labels]
            inputs, labels = (torch.cat([batch] * len(card.structures)) for batch in (inputs, labels))
        else:
            chosen = torch.randint(1, len(card.codes), (len(labels),)).tolist()
        parts = (labels.new_tensor(card.parts(k) if card.overlapping else [k]) for k in chosen)
        masks, local = torch.stack(list(map(torch.isin, labels, parts))).float(), None
        if self.local_loss:
            pool = F.max_pool2d if inputs.ndim == 4 else F.max_pool3d
            dilated = masks
            for axis in range(inputs.ndim - 2):  # one axis at a time is the same, and far quicker in 3D
                reach = [self.dilation * (n == axis) for n in range(inputs.ndim - 2)]
                dilated = pool(dilated, [2 * n + 1 for n in reach], stride=1, padding=reach)
            # In eval mode, as these images are like no scan and would spoil BatchNorm's running statistics.
            local = plain(forward(member.eval(), inputs * dilated, tuned=self.profile.tuned))
        return Views(whole, local, labels.where(masks.bool() | (labels == len(card.values)), 0))


@dataclass
class LocalGlobalLoss:
    """γ · Σ_c CE(local) + δ · loss(whole) (Eq. 10). The sum is the mean of the local views, times the classes."""

    loss: str | Callable
    classes: Classes
    gamma: float = 0.5
    delta: float = 0.5

    def __post_init__(self) -> None:
        self.gamma, self.delta = as_number("gamma", self.gamma), as_number("delta", self.delta)
        self.whole_loss, self.local_loss = (LabelLoss(loss, self.classes) for loss in (self.loss, "cross_entropy"))

    def __call__(self, views: Views, labels: Tensor) -> Tensor:
        total = labels.new_zeros(())
        if views.whole is not None:
            total = total + self.delta * self.whole_loss(views.whole, labels)
        if views.local is not None:
            total = total + self.gamma * len(self.classes.structures) * self.local_loss(views.local, views.local_labels)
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
