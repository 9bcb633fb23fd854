"""The terms of a loss on one scan, a few windows at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..engine.canvas import Canvas
from ..engine.patches import slices_of, step_windows
from ..engine.profiles import Profile
from ..engine.runner import Runner
from ..losses import Targets, Term
from ..models.prediction import Prediction
from ..shape import Box


class ScanObjective:
    """Of the runner's first network. `first` is a prediction of the whole scan, for what lies outside a window."""

    def __init__(
        self, runner: Runner, first: Prediction, targets: Targets, terms: Sequence[Term], profile: Profile
    ) -> None:
        self.runner, self.terms, self.profile = runner, terms, profile
        self.targets = replace(targets, as_printed=profile.printed_terms)
        self.canvas = None if runner.whole_slices else Canvas(first, profile.stride, runner.scan.slices.device)
        self.first, self.flips = first, itertools.cycle(runner.flips)

    def __call__(self, windows: list[Box], epoch: int) -> dict[str, Tensor]:
        slices, late = slices_of(windows, self.runner.scan.slices.device), epoch > self.profile.epochs
        probs = self.runner.probabilities(windows, flip=next(self.flips), stride=self.profile.stride)
        probs = self.canvas.lay(slices, windows[0], probs) if self.canvas else probs
        problems = self.targets[slices].problems(probs)
        losses = [
            sum(term(*problem) for problem in problems) if late or not term.late else probs.new_zeros(())
            for term in self.terms
        ]
        return {"probs": probs, "slices": slices, "losses": torch.stack(losses)}  # type: ignore[arg-type]

    def batches(self, generator: torch.Generator) -> Iterator[list[Box]]:
        return step_windows(self.runner, self.first, self.profile, generator)
