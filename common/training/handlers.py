"""Handlers for a `SupervisedTrainer`."""

from typing import Any

import torch
from ignite.engine import Engine, Events
from tqdm import tqdm

from ..settings import as_count
from .profiles import FAST, TrainingProfile


class RateSchedule:
    """Scale the optimizer's learning rate after each step, as the profile says."""

    def __init__(self, profile: TrainingProfile = FAST) -> None:
        self.factor = profile.schedule

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)

    def _start(self, engine: Any) -> None:
        schedule = torch.optim.lr_scheduler.LambdaLR(engine.optimizer, lambda _: self.factor(engine.state))
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: schedule.step())


class TrainingProgress:
    """One bar for the whole run, with the running loss and the latest validation Dice."""

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.STARTED, self._start)

    def _start(self, engine: Any) -> None:
        state = engine.state
        total = state.max_epochs * state.epoch_length
        bar = tqdm(total=total, initial=state.iteration, desc="training", unit="step", mininterval=1)

        @engine.on(Events.ITERATION_COMPLETED)
        def advance() -> None:
            if state.iteration % 10 == 0:
                bar.set_postfix({"loss": state.output["loss"].item(), **state.metrics}, refresh=False)
            bar.update()

        engine.add_event_handler(Events.EPOCH_COMPLETED(once=state.max_epochs), lambda: bar.close())


class Validation:
    """Run the evaluator every `interval` epochs and after the last, if it has subjects. It never picks an epoch."""

    def __init__(self, *, validator: Any, interval: int) -> None:
        self.validator = validator
        self.interval = as_count("val_interval", interval, least=1)

    def attach(self, engine: Engine) -> None:
        if self.validator.state.epoch_length:
            engine.add_event_handler(Events.EPOCH_COMPLETED(every=self.interval) | Events.COMPLETED, self)

    def __call__(self, engine: Engine) -> None:
        self.validator.run(engine.state.epoch)
        engine.state.metrics.update(self.validator.state.metrics)
