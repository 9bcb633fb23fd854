"""Tent and the shape-moment methods: fit the normalization layers to one subject by minimizing a list of terms."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from ..engine.canvas import fitting_stride
from ..engine.loop import Handler, History, minimize
from ..engine.norms import batch_norms, batch_statistics, free_norms, has_instance_norm
from ..engine.precision import streamline
from ..engine.profiles import BRIEF, BRIEF_SLICES, Profile
from ..engine.runner import Runner
from ..losses import Targets, Term
from ..models.prediction import Prediction
from ..settings import as_count
from .no_adap import SourceInferer
from .objective import ScanObjective
from .pieces import drop_pieces
from .results import Case, Outcome
from .targets import find_targets


class AdaptationInferer(SourceInferer):
    """Adapt each of the model's networks to the subject, then segment it by the model's own recipe.

    Args:
        terms: the loss.
        handlers: attached to each subject's ignite engine, in order.
        settings: those of `SourceInferer`.
    """

    def __init__(
        self, *, terms: Sequence[Term], handlers: Sequence[Handler] = (), method: str = "custom", **settings: Any
    ) -> None:
        self.terms, self.handlers = terms, handlers
        super().__init__(method=method, **settings)

    def schedule(self, profile: str, steps: int | None) -> Profile:
        schedule = super().schedule(profile, steps)
        if not any(term.late for term in self.terms):
            schedule = replace(schedule, late_epochs=0)
        return schedule if steps is None else schedule.with_steps(as_count("steps", steps, least=1))

    @property
    def _may_be_brief(self) -> bool:
        return self.profile.name == BRIEF.name and self.profile.late_epochs > 0 and self.options["steps"] is None

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            "schedule": vars(self.profile),
            "brief_schedule": vars(BRIEF) if self._may_be_brief else None,
            "terms": [repr(term) for term in self.terms],
            "handlers": [repr(handler) for handler in self.handlers],
        }

    def segment(self, case: Case) -> Outcome:
        return self.adapt(Runner.of(case.model, case.scan, tuned=self.profile.tuned), case)

    def adapt(self, runner: Runner, case: Case) -> Outcome:
        """With these networks, which change."""
        first = runner.predict_mixed(1) if batch_norms(runner.networks[0]) else case.source
        tagged = any(term.tagged for term in self.terms)
        targets, details = find_targets(first, case, tagged=tagged)
        profile = self._fitted(runner, first, tagged=tagged)
        histories = [self._adapt(replace(runner, networks=[n]), first, targets, profile) for n in runner.networks]
        prediction = runner.predict_mixed(runner.whole_slices)
        if profile.drop_pieces and not runner.whole_slices:
            prediction = drop_pieces(prediction, self.terms, targets, profile.stride)
        return Outcome(prediction, runner, replace(histories[0], steps=sum(h.steps for h in histories)), details)

    def _fitted(self, runner: Runner, first: Prediction, *, tagged: bool) -> Profile:
        """The schedule for this network and this scan."""
        profile, network = self.profile, runner.networks[0]
        if not runner.whole_slices:
            profile = replace(profile, stride=fitting_stride(first, profile.stride))
        elif self._may_be_brief and batch_norms(network) and len(runner.scan.slices) <= BRIEF_SLICES:
            profile = BRIEF
        if has_instance_norm(network):
            profile = replace(profile, learning_rate=profile.learning_rate * profile.instance_rates[tagged])
        return profile

    def _adapt(self, runner: Runner, first: Prediction, targets: Targets, profile: Profile) -> History:
        (network,), device, tiles = runner.networks, runner.scan.slices.device, runner.tiles
        parameters = free_norms(network, device)
        if runner.tuned and runner.card.takes_bfloat16:  # foreign code may step out of autocast
            streamline(network, device)
        # Whole slices from all over the scan have the subject's statistics. A window's are its own, and are not used.
        objective = ScanObjective(runner, first, targets, self.terms, profile)
        length = math.prod(math.ceil(n / size) for n, size in zip(tiles.shape[1:], tiles.extent[1:], strict=True))
        length *= math.ceil(tiles.shape[0] / (profile.batch_size if runner.flat else tiles.extent[0]))
        with batch_statistics(network) if runner.whole_slices else nullcontext():
            return minimize(
                objective,
                parameters,
                objective.batches(torch.Generator().manual_seed(self.seed)),
                profile=profile,
                handlers=self.handlers,
                epoch_length=length if profile.full_epochs else 1,
                targets=targets,
            )
