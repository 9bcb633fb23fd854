"""Run candidates on one scan, have the judge score each, and add up their opinions."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

import numpy as np

from ...data.tally import Tally
from ...data.voxel_set import VoxelSet
from ...engine.collect import NotFiniteError, TooLargeError
from ...engine.loop import History
from ...models.priors import Prior
from ...quality.second_look import Sighting
from ...shape import Box
from ..results import Case
from ..shape_moments import AdaptationInferer
from .candidates import Candidate, Witness
from .field import beyond, centred, field_size, likely_fields
from .repair import best_mask
from .tags import tags_and_area
from .tuning import Tuning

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
        votes: by class, how many of the `voters` put each voxel in its mask, whatever their quality.
        judge: its landmarks are the masks of the candidate that holds the `record` score.
    """

    case: Case
    classes: list[int]
    tuning: Tuning
    tuned: bool
    opinions: dict[int, Opinion] = field(default_factory=dict)
    scores: dict[Candidate, float] = field(default_factory=dict)
    votes: dict[int, Tally] = field(default_factory=dict)
    voters: Counter[int] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.judge, self.record = self.case.judge.among(self.case.findings), -math.inf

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
                if (first := replace(start, window=window)) not in self.scores:
                    tried += [first, replace(start, window=centred(self.run(first).values(), window))]
        return tried

    def score(self, candidate: Candidate) -> float:
        if candidate not in self.scores:
            self.run(candidate)
        return self.scores[candidate]

    def run(self, candidate: Candidate) -> dict[int, VoxelSet]:
        """Score a candidate, let it vote, and return its masks."""
        try:
            witness = candidate.witness(self.case, len(self.scores), tuned=self.tuned)
        except (NotFiniteError, TooLargeError):
            self.scores[candidate] = 0.0
            return {}
        voices = max(self.case.runner.passes, self.tuning.voices) if candidate == Candidate() else 1
        self.scores[candidate], masks = self._hear(candidate, witness, voices)
        for k, mask in masks.items():
            if not candidate.cuts(mask):
                vote = Tally(mask, np.ones(len(mask), np.float32))
                self.votes[k], self.voters[k] = self.votes[k] + vote if k in self.votes else vote, self.voters[k] + 1
        return masks

    def adapt(
        self, candidate: Candidate, found: Mapping[int, tuple[VoxelSet, float]], method: AdaptationInferer
    ) -> History:
        """Hear a network whose norm layers were fitted to a version, with tags from masks and their trust.

        It has no vote, since it finds what it was told to.
        """
        case, tags, priors = self.case, {}, dict(self.case.priors)
        for k, (mask, trust) in found.items():
            votes = self.votes[k].per_slice() if k in self.votes else mask.sections[0]
            known = priors[k].structure
            tags[k], area = tags_and_area(mask, votes, trust, known, case.scan, self.judge.spot(k))
            priors[k] = Prior(replace(known, area_mm2=area and area * candidate.zoom**2), "model")
        try:
            witness, history = candidate.adapted(replace(case, priors=priors), tags, method, tuned=self.tuned)
        except (NotFiniteError, TooLargeError):
            return History()
        self._hear(candidate, witness, 1)
        return history

    def merit(self, k: int, mask: VoxelSet, quality: float) -> float:
        """Its quality, less the source's if it lies elsewhere: then only one of the two can be right."""
        apart = 1 - min(mask.overlap(self.case.source.masks[k]) / self.tuning.same, 1)
        return quality - apart * bool(len(mask)) * self.case.quality(k)

    def nearness(self, k: int, box: Box) -> np.ndarray | float:
        return spot.nearness(box, self.case.scan.spacing) if (spot := self.judge.spot(k)) else 1

    def support(self, k: int, mask: VoxelSet) -> float:
        """About its mean Dice with all the candidates' masks."""
        votes = self.votes[k]
        return float(2 * votes.per_slice(mask).sum() / max(self.voters[k] * len(mask) + votes.values.sum(), 1))

    def _hear(self, candidate: Candidate, witness: Witness, voices: float) -> tuple[float, dict[int, VoxelSet]]:
        """Add its opinions, and return its score and its masks. A crop has no say in a class that it cuts."""
        case, masks, kept, seen = self.case, {}, {}, dict.fromkeys(self.classes, 1.0)
        for k in self.classes:
            one_piece = bool(case.priors[k].structure.one_piece)
            masks[k], kept[k] = best_mask(witness[k][0], self.tuning.piece * one_piece, partial(self.nearness, k))
            if candidate.window and not one_piece:  # of a class that may have more pieces, it has seen only some
                source = Candidate().tally(case.source.regions[k], case.scan.shape)
                kept[k] += (rest := beyond(candidate.window, source, case.look[k]))
                seen[k] = 1 - rest.values.sum() / max(kept[k].values.sum(), 1)
        heard = {k: mask for k, mask in masks.items() if not candidate.cuts(mask)}
        findings = case.judge.findings(heard, {k: witness[k][1] for k in heard})
        judge = case.judge.among({k: found for k, found in case.findings.items() if k not in masks} | findings)
        merits = {k: self.merit(k, masks[k], seen[k] * judge.quality(k, found)) for k, found in findings.items()}
        for k in heard:
            weight = voices * math.exp((merits.get(k, 0) - 0.5) / self.tuning.temperature)
            opinion = Opinion(weight, kept[k] * weight, witness[k][1] * weight)
            self.opinions[k] = self.opinions[k] + opinion if k in self.opinions else opinion
        if (score := fmean(merits.get(k, 0) for k in self.classes if k in case.expected)) > self.record:
            self.judge, self.record = judge, score
        return score, masks
