"""The terms of a loss on one scan, a few windows at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..engine.canvas import Canvas
from ..engine.patches import on_slices, random_window, shuffled, slices_of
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
        self.masks, self.flips = list(first.masks.values()), itertools.cycle(runner.flips)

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
        runner, tiles, stride = self.runner, self.runner.tiles, self.profile.stride
        for slices in shuffled(tiles.shape[0], self.profile.batch(tiles.shape[0]), generator):
            window = tiles.windows[0] if runner.whole_slices else random_window(tiles, self.masks, generator, stride)
            yield on_slices(window, slices) if runner.flat else [window]
