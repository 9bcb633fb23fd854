"""TTDAE: fit a shallow normalizer in front of the segmenter, until the mask is one that the denoiser leaves alone."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from ignite.engine import Engine, Events
from monai.losses import DiceLoss
from torch import Tensor, nn

from ..engine.kernels import quicken
from ..engine.loop import Handler, minimize
from ..engine.normalizer import Normalizer
from ..engine.patches import step_windows
from ..engine.profiles import Profile
from ..engine.runner import Runner
from ..models.denoiser import Denoiser
from ..models.prediction import Prediction
from ..models.segmenter import Segmenter
from ..settings import as_choice, as_count
from ..shape import Box, whole
from .no_adap import SourceInferer
from .results import Case, Outcome
from .stages import lacking


@dataclass(frozen=True, kw_only=True)
class Schedule(Profile):
    """An epoch is one step. After each `refresh` of them, the scan is predicted and denoised again."""

    refresh: int


SCHEDULES = {
    "fast": Schedule("fast", epochs=48, refresh=8, batch_size=6, learning_rate=2e-3, tuned=True, stride=2),
    "paper": Schedule("paper", epochs=500, refresh=25, batch_size=16, learning_rate=1e-3, tuned=False),
}


class DenoiserInferer(SourceInferer):
    """The segmenter never changes. Of the normalizers that it passes through, it keeps the one whose mask the denoiser
    changes least, which may be none at all.

    Args:
        handlers: attached to each subject's ignite engine, in order.
        settings: those of `SourceInferer`.
    """

    profile: Schedule

    def __init__(self, *, handlers: Sequence[Handler] = (), method: str = "ttdae", **settings: Any) -> None:
        super().__init__(method=method, **settings)
        self.handlers = handlers

    def schedule(self, profile: str, steps: int | None) -> Schedule:
        schedule = as_choice("profile", profile, SCHEDULES)
        return schedule if steps is None else replace(schedule, epochs=as_count("steps", steps, least=1))

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"schedule": vars(self.profile)}

    def check(self, model: Segmenter) -> None:
        if model.denoiser is None:
            raise lacking(model, "has no denoiser", "ttdae", "SOURCE_SUBJECTS")
        super().check(model)

    def segment(self, case: Case) -> Outcome:
        profile, normalizer = self.profile, Normalizer.of(case.runner, self.seed)
        networks = [nn.Sequential(normalizer, n.requires_grad_(False)).eval() for n in case.runner.networks]
        runner = replace(case.runner, networks=list(networks), tuned=profile.tuned)
        denoiser = copy.deepcopy(case.model.denoiser)
        assert denoiser is not None
        quicken(denoiser.to(case.scan.slices.device).eval())
        guide = Guide(runner, normalizer, denoiser, profile, case.source)
        batches = step_windows(runner, case.source, profile, torch.Generator().manual_seed(self.seed))
        handlers = [*self.handlers, guide]
        history = minimize(guide, list(normalizer.parameters()), batches, profile=profile, handlers=handlers)
        if guide.best is None:
            return Outcome(case.source, case.runner, history)
        normalizer.load_state_dict(guide.best)
        return Outcome(runner.predict(), runner, history)


class Guide:
    """The objective, and the handler that renews its target and notes the `best` normalizer."""

    def __init__(
        self, runner: Runner, normalizer: Normalizer, denoiser: Denoiser, schedule: Schedule, source: Prediction
    ) -> None:
        self.runner, self.normalizer, self.denoiser, self.schedule = runner, normalizer, denoiser, schedule
        self.record, self.loss = self._denoise(source), DiceLoss(squared_pred=True, batch=True)
        self.passes = zip(itertools.cycle(runner.networks), itertools.cycle(runner.flips), strict=True)
        self.best: dict[str, Tensor] | None = None

    def __call__(self, windows: list[Box], epoch: int) -> dict[str, Tensor]:
        (network, flip), stride = next(self.passes), self.schedule.stride
        probs = self.runner.probabilities(windows, flip, stride, network)[:, 1:]
        wanted = torch.cat([at_voxels(self.target, window, self.runner.scan.shape, stride) for window in windows])
        return {"losses": self.loss(probs, wanted)[None]}

    def attach(self, engine: Engine) -> None:
        @engine.on(Events.EPOCH_COMPLETED)
        def refresh() -> None:
            if engine.state.epoch % self.schedule.refresh and engine.state.epoch < self.schedule.epochs:
                return
            if (score := self._denoise(self.runner.first().predict())) > self.record:
                self.record, self.best = score, copy.deepcopy(self.normalizer.state_dict())

    def _denoise(self, prediction: Prediction) -> float:
        """Set the target, and return its mean Dice with the prediction, over the classes that either holds."""
        scan, box = self.runner.scan, whole(prediction.shape)
        cells = [
            self.denoiser.to_cells(torch.from_numpy(m.dense(box)), scan.spacing) for m in prediction.masks.values()
        ]
        self.target = self.denoiser.denoise(masks := torch.stack(cells).to(scan.slices.device))
        sound = self.target > 0.5
        both, total = (x.sum((1, 2, 3)).cpu().numpy() for x in (masks & sound, masks.int() + sound))
        return float(np.mean(2 * both[total > 0] / total[total > 0])) if total.any() else 0.0


def at_voxels(cells: Tensor, window: Box, shape: Sequence[int], stride: int) -> Tensor:
    """(slices, classes, rows, columns), from (classes, ...) cells that span a scan of this shape."""
    axes = [
        (2 * torch.arange(span.start, span.stop, step, device=cells.device) + 1) / size - 1
        for span, size, step in zip(window, shape, (1, stride, stride), strict=True)
    ]
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], -1)
    return F.grid_sample(cells[None], grid[None], padding_mode="border", align_corners=False)[0].transpose(0, 1)
