"""The inferer that needs no tags, and checks its own result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..adaptation.candidates import Candidate
from ..adaptation.jury import Jury
from ..adaptation.loop import Handler
from ..adaptation.patches import make_runner
from ..adaptation.profiles import Profile
from ..adaptation.quality import overlap, plausibility, view_agreement
from ..adaptation.refine import SUREST, Refinement
from ..adaptation.self_training import self_train
from ..adaptation.slices import Scan, with_background
from ..settings import as_count, as_flag, as_number
from .source import Outcome, SourceInferer

SELF_TRAINING = Profile("fast", epochs=24, batch_size=6, learning_rate=4e-4, tuned=True)
SELF_TRAINING_STATISTICS = 0.7  # the subject's share in BatchNorm's
CREDIBLE = 0.25  # an adapted class with less credibility may be invented, and is not kept
LOST = 0.15  # nor is one that lies elsewhere than the source's, unless that is trusted less than this
MARGIN = 0.15  # nor is one that the judge puts this far below the source's, whose agreement is only with itself
FIRST_LEAN, LAST_LEAN = 1.2, 0.6  # see `Refinement`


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
        settled: float = 0.9,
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

    def segment(self, network: nn.Module, scan: Scan) -> Outcome:
        source = super().segment(network, scan)
        runner, source.entries = source.runner, {"adapted": []}
        source.agreement = view_agreement(runner, scan.slices, source.probs)
        trust = source.agreement * plausibility(runner.masks(source.probs), scan, slack=1)
        if trust.min() >= self.settled or not source.probs.sum().isfinite():
            return source

        fused, jury = self._fuse(network, source)
        probs = self.refinement(fused, scan, lean=FIRST_LEAN, overlapping=runner.overlapping)
        entries: dict[str, Any] = {"merits": jury.merits}
        stability = source.agreement
        if self.profile.epochs and jury.credibility(masks := runner.masks(probs)).max() >= CREDIBLE / 2:
            student = make_runner(network, scan, tuned=self.profile.tuned)
            student.mix_statistics(scan.slices, SELF_TRAINING_STATISTICS)
            student.glance(student.preview())  # so that it takes its statistics from the scan, not from a random view
            entries |= self_train(student, masks, profile=self.profile, handlers=self.handlers, seed=self.seed)
            learnt = student.predict(scan.slices)
            stability = view_agreement(student, scan.slices, learnt)
            fused.lerp_(learnt, 0.5)
            probs = self.refinement(fused, scan, lean=LAST_LEAN, overlapping=runner.overlapping)

        masks = runner.masks(probs)
        agreement = jury.agreement(masks)
        preferred = agreement * plausibility(masks, scan, slack=1) > trust - MARGIN
        in_place = (overlap(masks, jury.masks[0]) >= 0.1) | (trust < LOST)
        keep = (preferred & in_place & (jury.credibility(masks) >= CREDIBLE)) | (not self.guard)
        entries["adapted"] = [scan.name(k) for k, kept in enumerate(keep, 1) if kept]
        # A self-trained network is stable even when it is wrong, so the candidates must not be far from it either.
        # Dividing by SUREST puts the refined probabilities on the scale of a network's, for `quality`.
        agreement = np.where(keep, np.minimum(stability, agreement + 2 * MARGIN) / SUREST, source.agreement)
        probs = _choose(keep, probs, source.probs, overlapping=runner.overlapping)
        return Outcome(runner, scan.slices, probs, entries, agreement)

    def _fuse(self, network: nn.Module, source: Outcome) -> tuple[Tensor, Jury]:
        """The weighted mean of the candidates' probabilities. Only their masks are kept beside it."""
        runner, scan = source.runner, source.runner.scan
        total, jury = torch.zeros_like(source.probs), Jury(scan)
        for candidate in [None, *(c for c in self.candidates if c.suits(network))]:
            probs = candidate.predict(network, scan, tuned=self.profile.tuned) if candidate else source.probs
            if probs.sum().isfinite():
                total.add_(
                    probs, alpha=jury.add(probs, runner.masks(probs), generated=bool(candidate and candidate.clone))
                )
        return total / sum(jury.weights), jury


def _choose(keep: np.ndarray, adapted: Tensor, source: Tensor, *, overlapping: bool) -> Tensor:
    """The adapted probabilities of the classes to keep, and the source's of the others."""
    if keep.all() or not keep.any():
        return adapted if keep.all() else source
    kept = torch.from_numpy(keep).to(source.device)[:, None, None]
    room = 1 if overlapping else 1 - (adapted[:, 1:] * kept).sum(1, keepdim=True)
    return with_background(adapted[:, 1:].where(kept, source[:, 1:] * room), overlapping=overlapping)
