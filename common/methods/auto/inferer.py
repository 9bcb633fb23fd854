"""The inferer that needs no tags: it looks for the versions of a scan whose masks the judge trusts most."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ...data.voxel_set import VoxelSet
from ...engine.loop import History
from ...engine.norms import has_norms
from ...engine.profiles import Profile
from ...models.prediction import Odds
from ...quality.judge import DOUBTFUL
from ...quality.states import cuts
from ...settings import as_count
from ...shape import box_shape, widened
from ..layouts import Layout
from ..no_adap import SourceInferer
from ..results import Case, Details, Outcome
from ..shape_moments import AdaptationInferer
from .candidates import ROOM, Candidate
from .repair import Appearance, as_odds, log_odds, main_pieces, shape_log_odds
from .search import Search
from .tuning import Tuning
from .turning import check_header

FITTED = "the network tuned to find structures of the usual size"
FROM_NOTHING = "Unadapted, the model recognized nothing here. Check that the scan shows the anatomy that it knows."
UNSETTLED = (
    "Unadapted, the model was unsure of what it found, and adapting did not settle that: the scan ends in the middle "
    "of it, or its versions disagree. Check that the structure is really there."
)


class Mended(NamedTuple):
    merit: float
    mask: VoxelSet
    odds: Odds


class AutoInferer(SourceInferer):
    """Try changes of the scan and of the weights, fuse all their masks by quality, and keep those that are credible.

    Args:
        stages: each is a list of changes to the best `Candidate` so far.
        weights: it fits the norm layers to the scan, and to its best version, with tags from the fused masks.
        settings: those of `SourceInferer`. `profile: paper` is the same method in float32.
    """

    def __init__(
        self,
        *,
        stages: Sequence[Sequence[Mapping[str, Any]]],
        tuning: Tuning | None = None,
        weights: AdaptationInferer | None = None,
        method: str = "auto",
        **settings: Any,
    ) -> None:
        super().__init__(method=method, **settings)
        self.stages, self.tuning, self.weights = stages, tuning or Tuning(), weights
        for change in itertools.chain(*stages):
            Candidate(**change)

    def schedule(self, profile: str, steps: int | None) -> Profile:
        as_count("steps", steps or 0)
        return super().schedule(profile, steps)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"stages": self.stages, "tuning": vars(self.tuning), "steps": self.options["steps"]}

    def segment(self, case: Case) -> Outcome:
        if not (classes := self._open_classes(case)):
            return Outcome(case.source, case.runner, details=Details(adapted=[], changes=[]))
        search = Search(case, classes, self.tuning, self.profile.tuned)
        best = search.step(Candidate(), search.crops())
        for stage in self.stages:
            best = search.step(best, [replace(best, **change) for change in stage])

        appearance, history = Appearance(case.scan), History()
        found = self.mend_all(search, appearance)
        for version in dict.fromkeys([Candidate(best.window), replace(best, statistics=0)]):
            if fit := self._fit(version, found, search):
                history, found = replace(fit, steps=history.steps + fit.steps), self.mend_all(search, appearance)

        beliefs = self._beliefs(found, search)
        if not (odds := {k: found[k].odds for k in self._accepted(found, beliefs, case)}):
            return Outcome(case.source, case.runner, history, Details(adapted=[], changes=[]))
        changes = best.describe() + [FITTED] * bool(history.steps)
        changes += [f"{len(search.scores)} versions combined, and the outline tidied"]
        details = Details(adapted=[case.name(k) for k in sorted(odds)], changes=changes)
        look = case.look | {k: search.opinions[k].sighting for k in odds}
        warnings = self._lasting_doubts(beliefs, case)
        return Outcome(case.source.replacing(odds), case.runner, history, details, look, warnings)

    def choose_layout(self, case: Case) -> tuple[Layout, list[str]]:
        """A model that predicts with every mirror does not mind a turned scan."""
        tiling = case.runner.card.tiling
        if not case.scan.origin.oriented or len(tiling.mirrors) == len(tiling.size) or not self._open_classes(case):
            return super().choose_layout(case)
        return check_header(case, self.tuning, tuned=self.profile.tuned)

    def mend_all(self, search: Search, appearance: Appearance) -> dict[int, Mended]:
        return {k: mended for k in search.opinions if (mended := self.mend(k, search, appearance))}

    def mend(self, k: int, search: Search, appearance: Appearance) -> Mended | None:
        """The fused class, with what the scan's intensities and the labelled shapes say added to its log odds."""
        tuning, scan, known = self.tuning, search.case.scan, search.case.priors[k].structure
        opinion, judge = search.opinions[k], search.judge
        fused = opinion.probs * (1 / opinion.weight)
        if not len(likely := fused.voxels[fused.values > 0.05]) or math.prod(box_shape(likely.box)) > ROOM:
            return None
        probs = fused.dense(box := widened(likely.box, 3, scan.shape))
        pieces = partial(self._pieces, probs=probs, one_piece=known.one_piece, nearness=search.nearness(k, box))
        core = pieces(probs > min(0.5, probs.max() / 2))
        odds = log_odds(probs, 0.01) + tuning.appearance * appearance.log_odds(probs, core, box)
        if known.sketches and known.one_piece:
            odds += tuning.shape * shape_log_odds(core, known.sketches, tuning.temperature)
        options = []
        for widening in sorted({0, tuning.widen}):
            mask = VoxelSet.from_box(scan.shape, box, kept := pieces(odds + widening > 0))
            quality = judge.quality(k, judge.measure(k, mask, opinion.sighting)) if len(mask) else 0
            options.append(
                Mended(search.merit(k, mask, quality), mask, as_odds(odds + widening, kept, scan.shape, box))
            )
        return max(options, key=lambda option: option.merit)

    def _fit(self, version: Candidate, found: Mapping[int, Mended], search: Search) -> History | None:
        """The losses need a class's usual area. With none known they gain nothing, so they do not run."""
        case, steps = search.case, self.options["steps"]
        needed = any(m.merit < self.tuning.settled and case.priors[k].structure.area_mm2 for k, m in found.items())
        wanted = steps is None or as_count("steps", steps)
        if not (needed and wanted and self.weights and has_norms(case.runner.networks[0])):
            return None
        masks = {k: (mask, case.quality(k)) for k, mask in case.source.masks.items()}
        masks |= {k: (m.mask, self.tuning.trust * max(m.merit, 0)) for k, m in found.items()}
        return search.adapt(version, masks, self.weights.with_options({"steps": steps} if steps else {}))

    def _open_classes(self, case: Case) -> list[int]:
        """None, unless one that is there or was missed is unsettled. A prediction past memory's limit is noise."""
        classes = [k for k in case.priors if case.quality(k) < self.tuning.settled]
        return classes if set(classes) & set(case.expected) and case.source.size <= 2 * ROOM else []

    def _beliefs(self, found: Mapping[int, Mended], search: Search) -> dict[int, float]:
        """That each class is there. The best of many candidates can invent a structure, but few of the others then
        agree, and one in whose middle the scan ends may as well be any other."""
        case, faces, count = search.case, search.case.scan.placement.faces, len({*search.case.expected, *found})
        return {k: case.quality(k) for k in case.expected if k not in search.classes} | {
            k: m.merit * search.support(k, m.mask) * (1 - cuts(m.mask, faces)[0] / count) for k, m in found.items()
        }

    def _lasting_doubts(self, beliefs: Mapping[int, float], case: Case) -> list[str]:
        """A quality that the search has raised says how good an outline is, not that it is of the right thing. So it
        takes twice the belief to lift the source's warning that it takes to change its mask."""
        if (source := max(map(case.quality, case.priors))) < self.tuning.credible:
            return [FROM_NOTHING]
        return [UNSETTLED] if source < DOUBTFUL and max(beliefs.values()) < 2 * self.tuning.credible else []

    def _accepted(self, found: Mapping[int, Mended], beliefs: Mapping[int, float], case: Case) -> list[int]:
        """Some class must be credible, and each the more so, the better the source does on the others."""
        tuning, sources = self.tuning, {k: case.quality(k) for k in case.expected}
        if max(beliefs.values(), default=0) < tuning.credible:
            return []

        def is_accepted(k: int) -> bool:
            others = max(fmean([quality for n, quality in sources.items() if n != k] or [1]), tuning.credible)
            no_worse = found[k].merit > case.quality(k) - tuning.temperature
            return no_worse and beliefs[k] >= tuning.credible * others

        return list(filter(is_accepted, found))

    def _pieces(
        self, mask: np.ndarray, probs: np.ndarray, one_piece: bool | None, nearness: np.ndarray | float
    ) -> np.ndarray:
        """A class of unknown shape may have several true pieces, but the candidates would agree on those."""
        kept = mask if one_piece is False else main_pieces(mask, probs, self.tuning.piece, nearness)
        if one_piece is None:
            return kept | ndimage.binary_propagation(mask & (probs >= self.tuning.sure * probs.max()), mask=mask)
        return kept
