"""`quality`: one label-free estimate of a mask's mean Dice, and the warnings that go with it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from ..engine.scan import Scan
from ..models.prediction import Prediction
from ..models.priors import Prior
from .evidence import SecondLook, confidence, plausibility
from .states import State, state_of

DOUBTFUL = 0.7  # below this quality, the report asks for a look at the mask
GLIMPSE_ML, GLIMPSE_SHARE = (
    1.0,
    0.1,
)  # a class is glimpsed in the second view at this volume, or this share of its usual
STRAGGLERS = 2  # with more of its usual classes missing, a scan is taken to show another part of the body


@dataclass(frozen=True)
class ClassVerdict:
    """`quality` is None for a class that is absent, with no sign that it should be there."""

    state: State
    quality: float | None


@dataclass(frozen=True)
class Verdict:
    quality: float
    classes: dict[str, ClassVerdict]
    warnings: list[str]


def missed(prediction: Prediction, look: SecondLook, priors: Mapping[int, Prior], scan: Scan) -> list[int]:
    """The absent classes that there is reason to expect."""
    states = {k: state_of(mask, scan.placement.faces) for k, mask in prediction.masks.items()}
    absent = [k for k, state in states.items() if state is State.ABSENT]
    if len(absent) == len(states):
        return absent
    usual = [k for k in absent if priors[k].structure.always]
    complete = len(usual) <= STRAGGLERS and State.CUT_OFF not in states.values()
    tags = scan.origin.request.tags if scan.origin.request else {}

    def expected(k: int) -> bool:
        if k in tags:
            return bool(tags[k].any())
        size = priors[k].structure.log_size_mean
        least = GLIMPSE_SHARE * math.exp(size[0]) / 1000 if size else GLIMPSE_ML
        return look.millilitres[k] >= least or (complete and k in usual)

    return list(filter(expected, absent))


def judge(prediction: Prediction, look: SecondLook, priors: Mapping[int, Prior], scan: Scan) -> Verdict:
    """A class scores agreement × confidence × plausibility, and 0 if it was missed. Other absent ones do not count."""
    scores: dict[int, float] = dict.fromkeys(lacking := missed(prediction, look, priors, scan), 0.0)
    for k, region in prediction.regions.items():
        if len(region.mask):
            shape = plausibility(region.mask, priors[k].structure, scan, slack=1)
            scores[k] = min(look.agreement[k] * confidence(region), 1) * shape
    names = {k: prior.structure.name for k, prior in priors.items()}
    warnings = [f"No {names[k]} was found." for k in lacking]
    if len(lacking) == len(names) > 3:
        warnings = ["None of the model's classes was found."]
    if doubtful := [names[k] for k in sorted(scores) if k not in lacking and scores[k] < DOUBTFUL]:
        warnings.append(f"Check this mask: the outline of {', '.join(doubtful)} is unstable, or of an unusual shape.")
    classes = {
        names[k]: ClassVerdict(state_of(mask, scan.placement.faces), scores.get(k))
        for k, mask in prediction.masks.items()
    }
    return Verdict(fmean(scores.values()), classes, warnings)
