"""AdaMI (Bateson et al., Medical Image Analysis 2022): fit all the weights to a cohort, by entropy and class ratios."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..engine.canvas import fitting_stride
from ..engine.precision import device_of
from ..engine.runner import Runner
from ..engine.scan import Scan
from ..errors import InputError
from ..losses import Targets, Term
from ..methods.no_adap import SourceInferer
from ..methods.objective import ScanObjective
from ..methods.results import Case
from ..methods.targets import find_targets
from ..models.priors import known_priors
from ..models.segmenter import Segmenter
from .course import Course, Drawn, Lesson
from .scans import Example


class AdaMI(Course):
    """Each step sees one scan. BatchNorm holds the mean statistics of the epoch's scans.

    Args:
        inferer: its priors and its profile are used.
    """

    name = "adami"

    def __init__(self, *, terms: Sequence[Term], inferer: SourceInferer) -> None:
        self.terms, self.inferer = terms, inferer

    @property
    def settings(self) -> dict[str, Any]:
        return self.inferer.settings | {"terms": [repr(term) for term in self.terms]}

    def prepare(self, model: Segmenter, example: Example, round: int) -> Lesson:
        runner = Runner.of(model, Scan.of(example.image[None].to(device_of(model))), tuned=self.inferer.profile.tuned)
        runner.mix_statistics(1)
        first, priors = runner.predict(), known_priors(self.inferer.priors, model.card.structures)
        targets, _ = find_targets(first, Case(model, runner, first, priors), tagged=True)
        return Lesson({}, {"prior": targets.prior, "present": targets.present, "absent": torch.tensor(targets.absent)})

    def losses(self, model: Segmenter, drawn: Sequence[Drawn]) -> Iterator[Tensor]:
        profile, folds = self.inferer.profile, []
        for network in model.members():
            scans = (Scan.of(each.example.image[None].to(device_of(model))) for each in drawn)
            runners = [Runner(model.card, [network], model.card.tiling.flips, scan, profile.tuned) for scan in scans]
            for n, runner in enumerate(runners, 1):
                runner.mix_statistics(1 / n)
            folds.append([self._steps(runner, each.material) for runner, each in zip(runners, drawn, strict=True)])
        for steps in itertools.cycle(zip(*folds, strict=True)):
            yield from map(next, steps)

    def _steps(self, runner: Runner, material: dict[str, Tensor]) -> Iterator[Tensor]:
        first, device = runner.first().predict(), runner.scan.slices.device
        prior, present = material["prior"].to(device), material["present"].to(device)
        targets = Targets(prior, present, {}, first.overlapping, tuple(material["absent"].tolist()))
        profile = replace(self.inferer.profile, stride=fitting_stride(first, self.inferer.profile.stride))
        objective = ScanObjective(runner, first, targets, self.terms, profile)
        for windows in objective.batches(torch.default_generator):
            yield objective(windows, 0)["losses"].sum()


class AdaMIInferer(SourceInferer):
    """All of the method is in the weights, so this only makes sure that they have been through it."""

    def check(self, model: Segmenter) -> None:
        if AdaMI.name not in model.card.training:
            raise InputError("this model has not been adapted by adami. Run its train.yaml, and pass what that writes.")
        super().check(model)
