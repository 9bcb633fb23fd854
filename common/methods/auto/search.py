"""Run candidates on one scan, have the judge score each, and add up their opinions."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from ...data.tally import Tally
from ...data.voxel_set import VoxelSet
from ...engine.collect import NotFiniteError, TooLargeError
from ...engine.loop import History
from ...engine.scan import Request
from ...quality.second_look import Sighting
from ..results import Case
from ..shape_moments import AdaptationInferer
from ..targets import LEAST_SHARE
from .candidates import Candidate
from .field import centred, cuts_through, field_size, likely_fields
from .repair import best_mask
from .tuning import Tuning

ROOM = 2**25  # voxels that a candidate's classes, or one class's box, may have: memory's limit
NEGLIGIBLE = 0.01  # of an opinion's weight


@dataclass(frozen=True)
class Opinion:
    """Of one class. It is a weighted sum, so memory does not grow with the number of candidates."""

    weight: float
    probs: Tally
    sighting: Sighting

    def __add__(self, other: "Opinion") -> "Opinion":
        lighter, heavier = sorted((self, other), key=lambda opinion: opinion.weight)
        if lighter.weight < NEGLIGIBLE * heavier.weight:
            return heavier
        return Opinion(self.weight + other.weight, self.probs + other.probs, self.sighting + other.sighting)


@dataclass
class Search:
    """`classes` are open to change. Those that the source found or missed decide a candidate's score.

    Attributes:
        masks: those of the latest candidate.
        votes: by class, how many of the `voters` put each voxel in its mask, whatever their quality.
    """

    case: Case
    classes: list[int]
    tuning: Tuning
    tuned: bool
    opinions: dict[int, Opinion] = field(default_factory=dict)
    scores: dict[Candidate, float] = field(default_factory=dict)
    masks: dict[int, VoxelSet] = field(default_factory=dict)
    votes: dict[int, Tally] = field(default_factory=dict)
    voters: Counter[int] = field(default_factory=Counter)

    def step(self, best: Candidate, others: Sequence[Candidate]) -> Candidate:
        bar = self.score(best) + self.tuning.gain
        rival = max((other for other in others if other.suits(self.case)), key=self.score, default=best)
        return rival if self.score(rival) > bar else best

    def crops(self) -> list[Candidate]:
        """Each likely place, and the same again with what was found there in its middle."""
        case, tried = self.case, []
        if size := field_size(case):
            start = halfway if (halfway := Candidate(statistics=0.5)).suits(case) else Candidate()
            for window in itertools.islice(likely_fields(case.source.masks, case.look, size), int(self.tuning.fields)):
                self.score(first := replace(start, window=window))
                tried += [first, replace(start, window=centred(self.masks.values(), window))]
        return tried

    def score(self, candidate: Candidate) -> float:
        case, shape = self.case, self.case.scan.shape
        if candidate == Candidate() and candidate not in self.scores:  # it has a voice for each fold and flip
            own = {k: (candidate.tally(case.source.regions[k], shape), case.look[k]) for k in self.classes}
            self.scores[candidate] = self._hear(candidate, own, case.runner.passes)
        elif candidate not in self.scores:
            runner, self.scores[candidate] = candidate.runner(case, len(self.scores), tuned=self.tuned), 0.0
            with contextlib.suppress(NotFiniteError, TooLargeError):
                witness = candidate.witness(runner, runner.predict(room=ROOM), shape)
                self.scores[candidate] = self._hear(candidate, witness, 1)
        return self.scores[candidate]

    def adapt(self, best: Candidate, masks: Mapping[int, VoxelSet], method: AdaptationInferer) -> History:
        """Hear a network whose norm layers were fitted to the best version, with these masks as its tags."""
        case, runner = self.case, best.runner(self.case, 0, tuned=self.tuned)
        tags = Request(tags={k: mask.sections[0] > LEAST_SHARE * mask.sections[0].max() for k, mask in masks.items()})
        runner = replace(runner, scan=replace(runner.scan, origin=replace(runner.scan.origin, request=tags)))
        outcome = method.adapt(runner, replace(case, runner=runner, source=runner.predict()))
        self._hear(best, best.witness(runner, outcome.prediction, case.scan.shape), 1)
        return outcome.history

    def merit(self, k: int, mask: VoxelSet, sighting: Sighting) -> float:
        """Its quality, less the source's if it lies elsewhere: then only one of the two can be right."""
        apart = 1 - min(mask.overlap(self.case.source.masks[k]) / self.tuning.same, 1)
        return self.case.judge.quality(k, mask, sighting) - apart * bool(len(mask)) * self.case.quality(k)

    def support(self, k: int, mask: VoxelSet) -> float:
        """About its mean Dice with all the candidates' masks."""
        votes = self.votes[k]
        return float(2 * votes.per_slice(mask).sum() / max(self.voters[k] * len(mask) + votes.values.sum(), 1))

    def _hear(self, candidate: Candidate, witness: Mapping[int, tuple[Tally, Sighting]], voices: int) -> float:
        """A crop that cuts through a class has no say in it."""
        merits = dict.fromkeys(self.classes, 0.0)
        for k in self.classes:
            probs, sighting = witness[k]
            self.masks[k], probs = best_mask(probs, self.tuning.piece * bool(self.case.priors[k].structure.one_piece))
            if not (candidate.window and cuts_through(candidate.window, self.masks[k])):
                merits[k] = self.merit(k, self.masks[k], sighting)
                weight = voices * math.exp((merits[k] - 0.5) / self.tuning.temperature)
                opinion = Opinion(weight, probs * weight, sighting * weight)
                self.opinions[k] = self.opinions[k] + opinion if k in self.opinions else opinion
                vote = Tally(self.masks[k], np.ones(len(self.masks[k]), np.float32))
                self.votes[k], self.voters[k] = self.votes[k] + vote if k in self.votes else vote, self.voters[k] + 1
        return fmean(merits[k] for k in self.classes if k in self.case.expected)
