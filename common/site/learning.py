"""One round of optimizer steps, which goes on from its last whole epoch after a kill."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ..models.weights import load_weights
from ..training.handlers import RateSchedule, TrainingProgress
from ..training.recipe import make_optimizer
from ..training.resuming import keep_epoch, resume, seed_epoch


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_length: int
    learning_rate: float


def learn(
    network: nn.Module, losses: Callable[[], Iterator[Tensor]], schedule: Schedule, seed: int, path: Path
) -> None:
    """Train in place, and keep the state in a file. `losses` gives those of one epoch."""

    @torch.enable_grad()
    def step(engine: Any, _: int) -> dict[str, Tensor]:
        (loss := next(engine.state.losses)).backward()
        engine.optimizer.step()
        engine.optimizer.zero_grad()
        return {"loss": loss.detach()}

    engine: Any = Engine(step)
    engine.network, engine.optimizer = network, make_optimizer(network, schedule.learning_rate)
    engine.state.max_epochs, engine.state.epoch_length = schedule.epochs, schedule.epoch_length
    if path.exists():
        resume(engine, load_weights(path))
    if engine.state.epoch == schedule.epochs:
        return

    @engine.on(Events.EPOCH_STARTED)
    def begin() -> None:
        seed_epoch(engine, seed)
        engine.state.losses = losses()

    @engine.on(Events.EPOCH_COMPLETED)
    def end() -> None:
        del engine.state.losses  # which holds the epoch's scans
        keep_epoch(engine, path)

    RateSchedule().attach(engine)
    TrainingProgress().attach(engine)
    engine.run(range(schedule.epoch_length))
    network.eval()
