"""The inferer that needs no tags, and checks its own result."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...engine.collect import NotFiniteError, TooLargeError
from ...engine.loop import Handler, History
from ...engine.profiles import Profile
from ...models.prediction import Odds, Prediction
from ...quality.evidence import SecondLook, look_again, plausibility
from ...quality.judge import missed
from ...settings import as_count, as_flag, as_number
from ...shape import box_shape, enclosing, widened
from ..layouts import Layout, best_layout
from ..no_adap import SourceInferer
from ..results import Case, Details, Outcome
from .candidates import Candidate
from .jury import Jury, Testimony
from .refine import MARGIN as REACH
from .refine import SUREST, Looks, Refinement
from .self_training import self_train

SELF_TRAINING = Profile("fast", epochs=24, batch_size=6, learning_rate=4e-4, tuned=True)
SELF_TRAINING_STATISTICS = 0.7  # the subject's share in BatchNorm's
CREDIBLE = 0.25  # an adapted class with less credibility may be invented, and is not kept
LOST = 0.15  # nor is one that lies elsewhere than the source's, unless that is trusted less than this
MARGIN = 0.15  # nor is one that the judge puts this far below the source's, whose agreement is only with itself
ROOM = 2**24  # voxels of all the classes that are adapted, and half as many as one's box may have: memory's limit
MOST_VOXELS = 3 * ROOM  # that a prediction may list; beyond, it is no anatomy but noise, and is not worked on
FIRST_LEAN, LAST_LEAN = 1.2, 0.6  # see `Refinement`
SETTLED, SHAKY = 0.9, 0.65  # with no known shape to check it, the lean grows as trust in the source falls between these


class AutoInferer(SourceInferer):
    """Fuse cheap candidates by their merit, refine the result, self-train on it, and keep only what is credible.

    Args:
        candidates: beside the source prediction.
        settled: a source prediction whose agreement and plausibility reach this in every class is final.
        guard: false keeps every adapted class, credible or not.
        handlers: attached to the self-training's ignite engine.
        settings: those of `SourceInferer`. `profile: paper` is the same method in float32.
    """

    def __init__(
        self,
        *,
        candidates: Sequence[Candidate],
        refinement: Refinement,
        settled: float = SETTLED,
        guard: bool = True,
        handlers: Sequence[Handler] = (),
        method: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__(method=method, **settings)
        self.candidates, self.refinement, self.handlers = candidates, refinement, handlers
        self.settled, self.guard = as_number("settled", settled), as_flag("guard", guard)

    def schedule(self, profile: str, steps: int | None) -> Profile:
        chosen = super().schedule(profile, steps)
        epochs = SELF_TRAINING.epochs if steps is None else as_count("steps", steps)
        return replace(SELF_TRAINING, name=chosen.name, tuned=chosen.tuned, epochs=epochs)

    @property
    def settings(self) -> dict[str, Any]:
        parts = {"candidates": [vars(c) for c in self.candidates], "refinement": vars(self.refinement)}
        checks = {"settled": self.settled, "guard": self.guard, "priors": self.priors}
        return super().settings | {"schedule": vars(self.profile)} | parts | checks

    def choose_layout(self, case: Case) -> Layout:
        """A header that gives LPS coordinates as RAS turns the slices by 180°."""
        turned = [Layout(), Layout(rows=True, columns=True)]
        return best_layout(case, turned, margin=0.05) if case.scan.origin.oriented else super().choose_layout(case)

    def segment(self, case: Case) -> Outcome:
        source, look = case.source, look_again(case.runner, case.source)
        trust = {k: look.agreement[k] * self._plausibility(k, source, case) for k in source.regions}
        if not (classes := self._open_classes(trust, look, case)):
            return Outcome(source, case.runner, details=Details(adapted=[]), look=look)

        jury, history, stability = self._hear(case, classes), History(), look.agreement
        looks = Looks(case.scan)
        adapted = source.replacing(odds := self._refine(jury, looks, trust, FIRST_LEAN))
        # One network would learn less than its folds and flips know together, so an ensemble is taught only on request.
        teach = self.profile.epochs and (case.runner.passes == 1 or self.options["steps"] is not None)
        if teach and max((jury.credibility(k, adapted) for k in odds), default=0) >= CREDIBLE / 2:
            student, masks = case.runner.single(0, tuned=self.profile.tuned), adapted.masks
            del adapted, odds
            student.mix_statistics(SELF_TRAINING_STATISTICS)
            history = self_train(student, masks, profile=self.profile, handlers=self.handlers, seed=self.seed)
            learnt = student.predict()
            stability = look_again(student, learnt).agreement
            lessons = {k: Testimony.of(learnt.regions[k]) for k in classes}
            del learnt, masks
            adapted = source.replacing(odds := self._refine(jury, looks, trust, LAST_LEAN, lessons))

        agreement = dict(look.agreement)
        for k in list(odds):
            mask = adapted.regions[k].mask
            support = jury.agreement(k, mask)
            preferred = support * self._plausibility(k, adapted, case) > trust[k] - MARGIN
            in_place = mask.dice(source.regions[k].mask) >= 0.1 or trust[k] < LOST
            if self.guard and not (preferred and in_place and jury.credibility(k, adapted) >= CREDIBLE):
                del odds[k]
            else:
                # A self-trained network is stable even when it is wrong, so the candidates must not be far from it.
                # Dividing by SUREST puts the refined probabilities on the scale of a network's, for `quality`.
                agreement[k] = min(stability[k], support + 2 * MARGIN) / SUREST
        del adapted
        details = Details(adapted=[case.name(k) for k in sorted(odds)], merits=jury.merits)
        result = source.replacing(odds) if odds else source
        return Outcome(result, case.runner, history, details, replace(look, agreement=agreement))

    def _plausibility(self, k: int, prediction: Prediction, case: Case) -> float:
        return plausibility(prediction.regions[k].mask, case.priors[k].structure, case.scan, slack=1)

    def _open_classes(self, trust: dict[int, float], look: SecondLook, case: Case) -> list[int]:
        """Those to adapt, least trusted first: none, unless one that is there or was missed is unsettled.

        Then its neighbours may have to give way, so a class stays as it is only if it is halfway to certain.
        """
        masks, lacking = case.source.masks, missed(case.source, look, case.priors, case.scan)
        settled = all(trust[k] >= self.settled for k in trust if len(masks[k]) or k in lacking)
        if settled or case.source.size > MOST_VOXELS:
            return []
        unsure = sorted((k for k in trust if trust[k] < (1 + self.settled) / 2), key=trust.__getitem__)
        sizes = itertools.accumulate(len(case.source.regions[k].voxels) for k in unsure)
        return [k for k, size in zip(unsure, sizes, strict=True) if size <= ROOM]

    def _hear(self, case: Case, classes: list[int]) -> Jury:
        jury = Jury(case, classes)
        jury.add(case.source, generated=False)
        for number, candidate in enumerate(c for c in self.candidates if c.suits(case)):
            with contextlib.suppress(NotFiniteError, TooLargeError):
                prediction = candidate.predict(case, number + 1, tuned=self.profile.tuned, room=MOST_VOXELS)
                if sum(len(prediction.regions[k].voxels) for k in classes) <= 1.5 * ROOM:
                    jury.add(prediction, generated=candidate.clone)
                del prediction
        return jury

    def _refine(
        self,
        jury: Jury,
        looks: Looks,
        trust: dict[int, float],
        lean: float,
        lessons: dict[int, Testimony] | None = None,
    ) -> dict[int, Odds]:
        """The refined fusion of each class that anybody saw. A student's `lessons` count as much as the whole jury."""
        odds = {}
        for k in jury.classes:
            if boxes := [box for box in (jury.box(k), lessons[k].box(0.02) if lessons else None) if box]:
                box = widened(enclosing(boxes), REACH, jury.case.scan.shape)
                if math.prod(box_shape(box)) <= 2 * ROOM:
                    probs = (jury.fused(k, box) + lessons[k].dense(box)) / 2 if lessons else jury.fused(k, box)
                    one_piece = jury.case.priors[k].structure.one_piece
                    need = np.interp(trust[k], (SHAKY, SETTLED), (1, 0)) if one_piece is None else 1
                    odds[k] = self.refinement(probs, box, looks, lean=float(need * lean), one_piece=one_piece)
        return odds
