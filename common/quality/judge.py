"""`quality`: one label-free estimate of a mask's Dice, and the warnings that go with it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import NamedTuple

from ..data.voxel_set import VoxelSet
from ..engine.scan import Scan
from ..models.priors import Prior
from .calibration import estimate
from .doubts import reasons, worst_slices
from .evidence import Evidence, measure
from .places import Landmark, Spot
from .second_look import Sighting
from .states import State, state_of

DOUBTFUL, CLASS_DOUBTFUL = 0.78, 0.6  # below the first for the mean, or the second for a class, the report warns
GLIMPSE_ML, GLIMPSE_SHARE = 1.0, 0.1  # a second look glimpses a class at this volume, or at this share of its usual one
STRAGGLERS = 2  # with more of its usual classes missing, a scan is taken to show another part of the body
NAMED = 3  # classes that a warning explains at most


@dataclass(frozen=True)
class ClassVerdict:
    """`quality` is None for a class that is absent, with no sign that it should be there.

    Attributes:
        doubts: why it should be checked, if it should.
        check_slices: the first and last of the file's slices on which to do that.
    """

    state: State
    quality: float | None
    doubts: list[str] = field(default_factory=list)
    check_slices: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    quality: float
    classes: dict[str, ClassVerdict]
    warnings: list[str]


class Finding(NamedTuple):
    """What is measured of a mask that is not empty, by itself."""

    evidence: Evidence
    landmark: Landmark | None


@dataclass(frozen=True)
class Judge:
    """Of the masks of one scan. `landmarks` are the classes that it places a mask among."""

    scan: Scan
    priors: Mapping[int, Prior]
    calibration: str = "all"
    landmarks: Mapping[int, Landmark] = field(default_factory=dict)

    def measure(self, k: int, mask: VoxelSet, sighting: Sighting) -> Finding:
        known = self.priors[k].structure
        return Finding(measure(mask, sighting, known, self.scan), Landmark.of(mask, known, self.scan))

    def findings(self, masks: Mapping[int, VoxelSet], look: Mapping[int, Sighting]) -> dict[int, Finding]:
        return {k: self.measure(k, mask, look[k]) for k, mask in masks.items() if len(mask)}

    def spot(self, k: int) -> Spot | None:
        return Spot.of(self.priors[k].structure, [other for n, other in self.landmarks.items() if n != k])

    def evidence(self, k: int, found: Finding) -> Evidence:
        spot = self.spot(k)
        return replace(found.evidence, place=spot.distance(found.landmark) if spot and found.landmark else 0)

    def quality(self, k: int, found: Finding) -> float:
        return estimate(self.evidence(k, found), self.calibration)

    def among(self, findings: Mapping[int, Finding]) -> "Judge":
        """With these as its landmarks. The second round takes trust from those that the first found out of place."""
        judge = replace(self, landmarks={})
        for _ in range(2):
            marks = {k: replace(f.landmark, trust=judge.quality(k, f)) for k, f in findings.items() if f.landmark}
            judge = replace(self, landmarks=marks)
        return judge

    def missed(self, masks: Mapping[int, VoxelSet], look: Mapping[int, Sighting]) -> list[int]:
        """The absent classes that there is reason to expect."""
        states = {k: state_of(mask, self.scan.placement.faces) for k, mask in masks.items()}
        absent = [k for k, state in states.items() if state is State.ABSENT]
        if len(absent) == len(states):
            return absent
        usual = [k for k in absent if self.priors[k].structure.always]
        complete = len(usual) <= STRAGGLERS and State.CUT_OFF not in states.values()
        tags = self.scan.origin.request.tags if self.scan.origin.request else {}

        def expected(k: int) -> bool:
            if k in tags:
                return bool(tags[k].any())
            size = self.priors[k].structure.log_size_mean
            least = GLIMPSE_SHARE * math.exp(size[0]) if size else 1000 * GLIMPSE_ML
            return look[k].voxels * math.prod(self.scan.spacing) >= least or (complete and k in usual)

        return list(filter(expected, absent))

    def verdict(
        self, masks: Mapping[int, VoxelSet], look: Mapping[int, Sighting], findings: Mapping[int, Finding] | None = None
    ) -> Verdict:
        """The mean is over the classes that are there, and those that were missed, which score 0."""
        lacking, names = self.missed(masks, look), {k: prior.structure.name for k, prior in self.priors.items()}
        judge = self.among(findings := findings or self.findings(masks, look))
        found = {k: judge.evidence(k, finding) for k, finding in findings.items()}
        scores = dict.fromkeys(lacking, 0.0) | {k: estimate(e, self.calibration) for k, e in found.items()}
        bar = DOUBTFUL if found and fmean(scores[k] for k in found) < DOUBTFUL else CLASS_DOUBTFUL
        classes = {k: ClassVerdict(state_of(m, self.scan.placement.faces), scores.get(k)) for k, m in masks.items()}
        for k in (doubted := sorted((k for k in found if scores[k] < bar), key=scores.__getitem__)):
            why = reasons(found[k], masks[k], self.priors[k].structure, self.scan, self.calibration)
            classes[k] = ClassVerdict(classes[k].state, scores[k], why, worst_slices(masks[k], look[k], self.scan))

        warnings = [f"No {names[k]} was found." for k in lacking]
        if len(lacking) == len(names) > NAMED:
            warnings = ["None of the model's classes was found."]
        if doubted:
            told = [_tell(names[k], classes[k]) for k in doubted[:NAMED]]
            more = [f"{len(doubted) - NAMED} more classes are in doubt"] * (len(doubted) > NAMED)
            warnings.append(f"Check this mask: {'; '.join(told + more)}.")
        return Verdict(fmean(scores.values()), {names[k]: verdict for k, verdict in classes.items()}, warnings)


def _tell(name: str, verdict: ClassVerdict) -> str:
    ends = sorted(set(verdict.check_slices))
    where = f" (see slice{'s' * (len(ends) > 1)} {' to '.join(map(str, ends))})" * bool(ends)
    return f"the outline of {name} {' and '.join(verdict.doubts)}{where}"
