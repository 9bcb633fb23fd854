"""Tent and the shape-moment methods: fit the normalization layers to one subject by minimizing a list of terms."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..engine.canvas import Canvas, fitting_stride
from ..engine.loop import Handler, History, minimize
from ..engine.norms import batch_norms, batch_statistics, free_norms, has_instance_norm
from ..engine.patches import on_slices, random_window, shuffled, slices_of
from ..engine.precision import streamline
from ..engine.profiles import Profile
from ..engine.runner import Runner
from ..losses import Targets, Term
from ..models.prediction import Prediction
from ..settings import as_count
from ..shape import Box
from .no_adap import SourceInferer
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
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            "schedule": vars(self.profile),
            "terms": [repr(term) for term in self.terms],
            "handlers": [repr(handler) for handler in self.handlers],
        }

    def segment(self, case: Case) -> Outcome:
        return self.adapt(Runner.of(case.model, case.scan, tuned=self.profile.tuned), case)

    def adapt(self, runner: Runner, case: Case) -> Outcome:
        """With these networks, which change."""
        first = case.source
        if batch_norms(runner.networks[0]):
            runner.mix_statistics(1)
            first = runner.predict()
        tagged = any(term.tagged for term in self.terms)
        targets, details = find_targets(first, case, tagged=tagged)
        profile = self.profile
        if not runner.whole_slices:
            profile = replace(profile, stride=fitting_stride(first, profile.stride))
        if has_instance_norm(runner.networks[0]):
            profile = replace(profile, learning_rate=profile.learning_rate * profile.instance_rates[tagged])
        histories = [self._adapt(replace(runner, networks=[n]), first, targets, profile) for n in runner.networks]
        prediction = runner.predict()
        if profile.drop_pieces and not runner.whole_slices:
            prediction = drop_pieces(prediction, self.terms, targets, profile.stride)
        return Outcome(prediction, runner, replace(histories[0], steps=sum(h.steps for h in histories)), details)

    def _adapt(self, runner: Runner, first: Prediction, targets: Targets, profile: Profile) -> History:
        (network,), device, tiles = runner.networks, runner.scan.slices.device, runner.tiles
        parameters = free_norms(network, device)
        if runner.tuned and runner.card.takes_bfloat16:  # foreign code may step out of autocast
            streamline(network, device)
        # Whole slices from all over the scan have the subject's statistics. A window's are its own, and are not used.
        whole_slices = runner.whole_slices
        canvas = None if whole_slices else Canvas(first, profile.stride, device)
        generator, flips = torch.Generator().manual_seed(self.seed), itertools.cycle(runner.flips)

        def objective(windows: list[Box], epoch: int) -> dict[str, Tensor]:
            slices, probs = slices_of(windows), runner.probabilities(windows, flip=next(flips), stride=profile.stride)
            probs = canvas.lay(slices, windows[0], probs) if canvas else probs
            problems, late = targets[slices].problems(probs), epoch > profile.epochs
            losses = [
                sum(term(*problem) for problem in problems) if late or not term.late else probs.new_zeros(())
                for term in self.terms
            ]
            return {"probs": probs, "slices": slices, "losses": torch.stack(losses)}  # type: ignore[arg-type]

        def batches() -> Iterator[list[Box]]:
            masks, count = list(first.masks.values()), tiles.shape[0]
            for slices in shuffled(count, profile.batch(count), generator):
                window = tiles.windows[0] if whole_slices else random_window(tiles, masks, generator, profile.stride)
                yield on_slices(window, slices) if runner.flat else [window]

        length = math.prod(math.ceil(n / size) for n, size in zip(tiles.shape[1:], tiles.extent[1:], strict=True))
        length *= math.ceil(tiles.shape[0] / (profile.batch_size if runner.flat else tiles.extent[0]))
        with batch_statistics(network) if whole_slices else nullcontext():
            history = minimize(
                objective,
                parameters,
                batches(),
                profile=profile,
                handlers=self.handlers,
                epoch_length=length if profile.full_epochs else 1,
                targets=targets,
            )
        runner.mix_statistics(whole_slices)
        return history
