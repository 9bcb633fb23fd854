"""A segmentation loss for any model's classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from monai.losses import DiceCELoss, DiceFocalLoss
from torch import Tensor

from ..data.classes import Classes
from ..settings import as_choice

SURE = 30.0  # a logit

_SOFTMAX: dict[str, Any] = {"include_background": False, "to_onehot_y": True, "softmax": True, "batch": True}
_SIGMOID: dict[str, Any] = {"sigmoid": True, "batch": True}


def _dice_bce() -> Callable:
    """`DiceCELoss` takes a softmax over several channels, whatever its activation. At γ = 0 this one does not."""
    return DiceFocalLoss(**_SIGMOID, gamma=0)


LOSSES: dict[str, tuple[Callable[[], Callable], Callable[[], Callable]]] = {  # for exclusive, and overlapping classes
    "dice_ce": (partial(DiceCELoss, **_SOFTMAX), _dice_bce),
    "dice_focal": (partial(DiceFocalLoss, **_SOFTMAX), partial(DiceFocalLoss, **_SIGMOID)),
    "cross_entropy": (lambda: DiceCELoss().ce, torch.nn.BCEWithLogitsLoss),
}


def members_of(classes: Classes) -> Tensor:
    """(indices, classes): 1 where a label's index is part of a class. The last index is for unlabelled voxels."""
    members = torch.zeros(len(classes.values) + 1, len(classes.structures))
    for k in range(1, len(classes.codes)):
        members[classes.parts(k), k - 1] = 1
    return members


class LabelLoss:
    """Of a network's logits, against (B, 1, ...) labels as `read_classes` gives them. Unlabelled voxels are left out.

    Args:
        loss: a name in `LOSSES`, or any function of logits and class indices (under sigmoids, of one mask per class).
    """

    def __init__(self, loss: str | Callable, classes: Classes) -> None:
        self.loss = loss if callable(loss) else as_choice("loss", loss, LOSSES)[classes.overlapping]()
        self.classes, self.unlabelled = classes, len(classes.values)
        self.members = members_of(classes)

    def __call__(self, logits: Tensor, labels: Tensor) -> Tensor:
        # They count as background that was surely found, which no loss minds.
        unlabelled, background = (
            labels == self.unlabelled,
            logits.new_full((logits.shape[1], *[1] * (logits.ndim - 2)), -SURE),
        )
        background[0] *= 1 if self.classes.overlapping else -1
        logits, labels = logits.where(~unlabelled, background), labels.masked_fill(unlabelled, 0)
        return self.loss(logits, self.masks(labels) if self.classes.overlapping else labels)

    def masks(self, labels: Tensor) -> Tensor:
        """(B, classes, ...): where each foreground class lies."""
        return self.members.to(labels.device)[labels[:, 0].long()].movedim(-1, 1)
