"""Handlers for the adaptation loop. They keep no state of their own: it lives in the engine that they attach to."""

from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Engine, Events
from tqdm import tqdm

from ..errors import InputError
from ..moments import MOMENTS, class_ratio, hard_masks
from ..settings import as_choice, as_number
from .loop import Run


def _run(engine: Any) -> Run:
    return engine.state.run


@dataclass
class LearningRateSchedule:
    """Decay the learning rate as the profile says."""

    def attach(self, engine: Engine) -> None:
        run = _run(engine)
        schedule = torch.optim.lr_scheduler.LambdaLR(run.optimizer, run.profile.decay_after)
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: schedule.step())


@dataclass
class MomentEstimator:
    """After each epoch, set the target M̄ to the mean of M over the hard masks in which a class is large enough.

    It uses each slice's latest prediction from the loop, so it costs no forward pass.

    Attributes:
        moment: `centroid` or `distance_to_centroid`.
        threshold: ε_k, as a share of the class's prior ratio.
    """

    moment: str
    threshold: float = 0.5

    def __post_init__(self) -> None:
        self.describe = as_choice("moment", self.moment, MOMENTS)
        self.threshold = as_number("threshold", self.threshold)

    def attach(self, engine: Engine) -> None:
        if (targets := _run(engine).targets) is None:
            raise InputError("MomentEstimator needs class predictions, which this loop does not make. Remove it.")
        latest = targets.prior.new_full((*targets.present.shape, 2), torch.nan)

        @engine.on(Events.ITERATION_COMPLETED)
        def measure(engine: Any) -> None:
            masks = hard_masks(engine.state.output["probs"], overlapping=targets.overlapping).float()
            large = class_ratio(masks) > self.threshold * targets.prior
            latest[engine.state.output["slices"]] = self.describe(masks).where(large[..., None], torch.nan)

        @engine.on(Events.STARTED | Events.EPOCH_COMPLETED)
        def estimate() -> None:
            targets.moments[self.moment] = latest.nanmean(0)


@dataclass
class Trace:
    """Report, for every epoch, the mean of each loss term and the foreground classes' target moments in pixels."""

    def attach(self, engine: Engine) -> None:
        run = _run(engine)
        losses: list[torch.Tensor] = []
        moments: list[dict[str, torch.Tensor]] = []
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda e: losses.append(e.state.output["losses"]))
        current = run.targets.moments if run.targets else {}
        engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: moments.append(dict(current)))

        @engine.on(Events.COMPLETED)
        def report() -> None:
            per_epoch = torch.stack([epoch.mean(0) for epoch in torch.stack(losses).chunk(len(moments))])
            run.history.losses = per_epoch.tolist()
            for name in current:
                run.history.moments[name] = (run.profile.stride * torch.stack([m[name][1:] for m in moments])).tolist()


@dataclass
class StepProgress:
    """Count the steps on a terminal."""

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)

    def _start(self, engine: Any) -> None:
        steps = engine.state.max_epochs * engine.state.epoch_length
        bar = tqdm(total=steps, desc="adapting", unit="step", leave=False, disable=None)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: bar.update())
        engine.add_event_handler(Events.COMPLETED, lambda: bar.close())
