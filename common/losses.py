"""The loss terms of shape-guided entropy minimization (Bateson, Lombaert and Ben Ayed, MICCAI 2022).

A term maps the (B, K, H, W) class probabilities of a batch of slices, and what is expected of them, to a scalar.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar

import torch
from torch import Tensor

from .moments import MOMENTS, class_ratio
from .settings import as_choice, as_number

EPS = 1e-10  # under the logarithm of a prediction
MOST_WEIGHT = 10  # or one speck of a class would take nearly all of the entropy's weight
PAPER_GRID = 256  # pixels across the slices that the paper's λ was set for


@dataclass(frozen=True)
class Targets:
    """What is expected of some slices of one subject. Class 0 is the background.

    Attributes:
        prior: (K,) class ratios of a slice that contains every class that is in view.
        present: (B, K) tags, true where a slice contains a class.
        moments: by name, the subject's (K, 2) target moments M̄; NaN for a class that has none yet.
        overlapping: whether each class has a sigmoid of its own.
        absent: the classes that are nowhere in the scan. They are on no slice, and their `prior` means nothing.
        as_printed: the terms are the paper's to the letter: lengths count this grid's pixels, and ν has no cap.
    """

    prior: Tensor
    present: Tensor
    moments: dict[str, Tensor] = field(default_factory=dict)
    overlapping: bool = False
    absent: tuple[int, ...] = ()
    as_printed: bool = False

    def __getitem__(self, slices: Tensor) -> "Targets":
        return replace(self, present=self.present[slices])

    def problems(self, probs: Tensor) -> list[tuple[Tensor, "Targets"]]:
        """What the terms are summed over: the softmax, or each overlapping class against its own background."""
        if not self.overlapping:
            return [(probs, self)]
        classes = range(1, len(self.prior))
        return [(torch.stack([1 - probs[:, k], probs[:, k]], 1), self.against_rest(k)) for k in classes]

    def against_rest(self, k: int) -> "Targets":
        """Those of class k alone, with all else as its background."""
        return Targets(
            torch.stack([1 - self.prior[k], self.prior[k]]),
            self.present[:, : k + 1 : k],
            {name: moment[: k + 1 : k] for name, moment in self.moments.items()},
            absent=(1,) * (k in self.absent),
            as_printed=self.as_printed,
        )

    @property
    def ratios(self) -> Tensor:
        """(B, K) tagged ratios R̄: 0 for an absent class, and the background takes up the rest."""
        foreground = self.prior[1:] * self.present[:, 1:]
        return torch.cat([1 - foreground.sum(1, keepdim=True), foreground], 1)


class Term(ABC):
    """One term of the adaptation loss."""

    late: ClassVar[bool] = False  # joins the loss only in the schedule's second phase
    tagged: ClassVar[bool] = True  # reads `Targets.present`

    def __repr__(self) -> str:  # for the report, which must not hold an address
        return f"{type(self).__name__}({vars(self)})"

    @abstractmethod
    def __call__(self, probs: Tensor, targets: Targets) -> Tensor: ...


@dataclass
class WeightedEntropy(Term):
    """Mean over pixels of −Σ_k ν_k s_k log s_k, with ν_k ∝ 1 / R̄_k from the untagged prior, summing to 1.

    An absent class weighs what the background does, and no class over `MOST_WEIGHT` times the median one in view.
    """

    tagged: ClassVar[bool] = False

    def __call__(self, probs: Tensor, targets: Targets) -> Tensor:
        # Picked one by one: a list of indices would be copied to the device, and the host would wait for that.
        each = targets.prior.reciprocal().unbind()
        weights = torch.stack([each[0] if k in targets.absent else weight for k, weight in enumerate(each)])
        counted = torch.stack([weight for k, weight in enumerate(each) if k not in targets.absent])
        capped = len(counted) > 1 and not targets.as_printed
        most = MOST_WEIGHT * counted[1:].median() if capped else counted.max()
        entropy = -(probs * (probs + EPS).log()).mean((0, 2, 3))
        return (weights.minimum(most) * entropy).sum() / counted.minimum(most).sum()


@dataclass
class RatioKL(Term):
    """Mean over slices of KL(R ‖ R̄), between the predicted and the tagged class ratios (Eq. 2).

    Attributes:
        floor: the least R̄. It sets how hard an absent class is pushed down. The network cannot do that on some slices
            alone, so a very low floor shrinks the class on all of them.
    """

    weight: float = 1.0
    floor: float = 1e-3

    def __post_init__(self) -> None:
        self.weight = as_number("weight", self.weight)
        self.floor = as_number("floor", self.floor, least=1e-30, most=0.1)

    def __call__(self, probs: Tensor, targets: Targets) -> Tensor:
        ratios = class_ratio(probs)
        # Under a tenth of the prior too, so that for a tiny structure "absent" still differs from "present".
        expected = targets.ratios.maximum((targets.prior / 10).clamp(max=self.floor))
        return self.weight * (ratios * ((ratios + EPS).log() - expected.log())).sum(1).mean()


@dataclass
class MomentPenalty(Term):
    """λ · [|M − M̄| − band]₊², summed over the foreground classes present and both axes; mean over slices (Eq. 4).

    Lengths are scaled to the paper's grid, so that λ has the same effect on any other, unless `as_printed`.

    Attributes:
        moment: `centroid` or `distance_to_centroid`.
        weight: λ.
        tolerance: the band's half-width, as a share of the radius of a disc with the class's prior area.
    """

    late: ClassVar[bool] = True

    moment: str
    weight: float = 1e-4
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        self.describe = as_choice("moment", self.moment, MOMENTS)
        self.weight = as_number("weight", self.weight)
        self.tolerance = as_number("tolerance", self.tolerance)

    def __call__(self, probs: Tensor, targets: Targets) -> Tensor:
        pixels = probs.shape[2] * probs.shape[3]
        target = targets.moments[self.moment][1:]
        band = self.tolerance * (targets.prior[1:, None] * pixels / math.pi).sqrt()
        excess = ((self.describe(probs[:, 1:]) - target.nan_to_num()).abs() - band).relu()
        active = targets.present[:, 1:, None] & target.isfinite()
        scale = 1 if targets.as_printed else PAPER_GRID**2 / pixels
        return self.weight * scale * (excess.square() * active).sum((1, 2)).mean()
