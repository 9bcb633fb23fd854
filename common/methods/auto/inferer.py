"""The inferer that needs no tags: it looks for the versions of a scan whose masks the judge trusts most."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from ...data.voxel_set import VoxelSet
from ...engine.loop import History
from ...models.prediction import Odds
from ...quality.judge import DOUBTFUL
from ...quality.states import cuts
from ...settings import as_count
from ...shape import box_shape, widened
from ..layouts import Layout
from ..no_adap import SourceInferer
from ..results import Case, Details, Outcome
from ..shape_moments import AdaptationInferer
from .candidates import Candidate
from .repair import Appearance, as_odds, log_odds, main_pieces, shape_log_odds
from .search import ROOM, Search
from .tuning import Tuning

TURNED = Layout(rows=True, columns=True)
WAS_TURNED = "The header's orientation seems to be wrong: the anatomy fits only when turned by 180°, so it was."
MAY_BE_TURNED = "The anatomy fits somewhat better when turned by 180°. It was not: check the header's orientation."


class Mended(NamedTuple):
    merit: float
    mask: VoxelSet
    odds: Odds


class AutoInferer(SourceInferer):
    """Try changes of the scan stage by stage, fuse all their masks by quality, and keep what beats the source's.

    Args:
        stages: each is a list of changes to the best `Candidate` so far.
        weights: given some `steps`, it makes one more candidate, with tags from the fused masks.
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

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"stages": self.stages, "tuning": vars(self.tuning), "steps": self._steps}

    def segment(self, case: Case) -> Outcome:
        if not (classes := self._open_classes(case)):
            return Outcome(case.source, case.runner, details=Details(adapted=[], changes=[]))
        search = Search(case, classes, self.tuning, self.profile.tuned)
        best = search.step(Candidate(), search.crops())
        for stage in self.stages:
            best = search.step(best, [replace(best, **change) for change in stage])

        appearance, history = Appearance(case.scan), History()
        if self._steps and self.weights:
            masks = {k: mended.mask for k in search.opinions if (mended := self.mend(k, search, appearance))}
            history = search.adapt(best, case.source.masks | masks, self.weights.with_options(self.options))
        found = {k: mended for k in search.opinions if (mended := self.mend(k, search, appearance))}
        odds = {
            k: m.odds for k, m in found.items() if m.merit > case.quality(k) and self._is_credible(k, found, search)
        }
        look = case.look | {k: search.opinions[k].sighting for k in odds}
        changes = [*best.describe(), f"{len(search.scores)} versions combined, and the outline tidied"] * bool(odds)
        details = Details(adapted=[case.name(k) for k in sorted(odds)], changes=changes)
        return Outcome(case.source.replacing(odds) if odds else case.source, case.runner, history, details, look)

    def choose_layout(self, case: Case) -> tuple[Layout, list[str]]:
        """A header that gives LPS coordinates as RAS turns the slices by 180°, which a mirrored model does not mind.

        Most headers are right, and upside down another organ can pass for the one that is sought. So the turned scan's
        mask must be one that the judge would not warn of and, if it lies elsewhere, score twice as well.
        """
        tiling = case.runner.card.tiling
        if not case.scan.origin.oriented or len(tiling.mirrors) == len(tiling.size) or not self._open_classes(case):
            return super().choose_layout(case)
        stored, stored_masks = self._first_look(case)
        turned, masks = self._first_look(case.showing(TURNED.apply(case.scan)))
        if turned < DOUBTFUL or turned * (1 - stored) <= self.tuning.turn * stored * (1 - turned):
            return Layout(), []
        back = {k: TURNED.restore_voxels(mask)[0] for k, mask in masks.items()}
        overlap = fmean(mask.overlap(stored_masks[k]) if k in stored_masks else 0 for k, mask in back.items())
        if overlap > self.tuning.same or turned > 2 * stored:
            return TURNED, [WAS_TURNED]
        return Layout(), [MAY_BE_TURNED]

    def mend(self, k: int, search: Search, appearance: Appearance) -> Mended | None:
        """The fused class, with what the scan's intensities and the labelled shapes say added to its log odds."""
        tuning, scan, known = self.tuning, search.case.scan, search.case.priors[k].structure
        opinion = search.opinions[k]
        fused = opinion.probs * (1 / opinion.weight)
        if not len(likely := fused.voxels[fused.values > 0.05]) or math.prod(box_shape(likely.box)) > ROOM:
            return None
        probs = fused.dense(box := widened(likely.box, 3, scan.shape))
        core = self._pieces(probs > min(0.5, probs.max() / 2), probs, known.one_piece)
        odds = log_odds(probs, 0.01) + tuning.appearance * appearance.log_odds(probs, core, box)
        if known.sketches and known.one_piece:
            odds += tuning.shape * shape_log_odds(core, known.sketches, tuning.temperature)
        options = []
        for widening in sorted({0, tuning.widen}):
            mask = VoxelSet.from_box(scan.shape, box, kept := self._pieces(odds + widening > 0, probs, known.one_piece))
            options.append(
                Mended(search.merit(k, mask, opinion.sighting), mask, as_odds(odds + widening, kept, scan.shape, box))
            )
        return max(options, key=lambda option: option.merit)

    @property
    def _steps(self) -> int:
        return as_count("steps", self.options["steps"] or 0)

    def _open_classes(self, case: Case) -> list[int]:
        """None, unless one that is there or was missed is unsettled. A prediction past memory's limit is noise."""
        classes = [k for k in case.priors if case.quality(k) < self.tuning.settled]
        return classes if set(classes) & set(case.expected) and case.source.size <= 2 * ROOM else []

    def _first_look(self, case: Case) -> tuple[float, dict[int, VoxelSet]]:
        """The score with the model's statistics or the scan's, and the source's masks without their stray pieces."""
        search = Search(case, case.expected, self.tuning, self.profile.tuned)
        search.score(Candidate())
        masks = dict(search.masks)
        return search.score(search.step(Candidate(), [Candidate(statistics=1)])), masks

    def _is_credible(self, k: int, found: Mapping[int, Mended], search: Search) -> bool:
        """The best of many candidates can invent a structure, but few of the others agree. One in whose middle the
        scan ends may as well be any other. Both doubts are halved where another class vouches for the anatomy."""
        case, mask, bar = search.case, found[k].mask, self.tuning.credible
        belief = search.support(k, mask) * (1 - cuts(mask, case.scan.placement.faces)[0])
        others = (max(case.quality(n), found[n].merit if n in found else 0) for n in case.priors if n != k)
        return found[k].merit * ((1 + belief) / 2 if max(others, default=0) >= 2 * bar else belief) >= bar

    def _pieces(self, mask: np.ndarray, probs: np.ndarray, one_piece: bool | None) -> np.ndarray:
        """A class of unknown shape may have several true pieces, but the candidates would agree on those."""
        kept = mask if one_piece is False else main_pieces(mask, probs, self.tuning.piece)
        if one_piece is None:
            return kept | ndimage.binary_propagation(mask & (probs >= self.tuning.sure * probs.max()), mask=mask)
        return kept
