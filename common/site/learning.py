"""One round of optimizer steps, which goes on from its last whole epoch after a kill."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ..errors import InputError
from ..models.weights import save_state
from ..training.handlers import OneCycle, TrainingProgress
from ..training.recipe import make_optimizer


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_length: int
    learning_rate: float


def learn(
    network: nn.Module, losses: Callable[[], Iterator[Tensor]], schedule: Schedule, seed: int, path: Path
) -> None:
    """Train in place, and keep the state in a file.

    Args:
        losses: gives an epoch's. Each epoch is seeded afresh, so a resumed run ends as an unbroken one would.
    """
    optimizer, done = make_optimizer(network, schedule.learning_rate), 0
    if path.exists():
        saved = torch.load(path, map_location="cpu", weights_only=True)
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        if (done := saved["epoch"]) == schedule.epochs:
            return

    @torch.enable_grad()
    def step(engine: Any, _: int) -> dict[str, Tensor]:
        (loss := next(engine.state.losses)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return {"loss": loss.detach()}

    engine: Any = Engine(step)
    engine.optimizer = optimizer

    @engine.on(Events.EPOCH_STARTED)
    def begin() -> None:
        engine.state.losses = None  # so that the last epoch's scans are freed first
        torch.manual_seed(seed * 1_000_003 + engine.state.epoch)
        engine.state.losses = losses()

    @engine.on(Events.EPOCH_COMPLETED)
    def keep() -> None:
        if not engine.state.output["loss"].isfinite():
            raise InputError(f"the loss is not finite in epoch {engine.state.epoch}. Lower --learning_rate.")
        state = {"network": network.state_dict(), "optimizer": optimizer.state_dict(), "epoch": engine.state.epoch}
        save_state(state, path)

    OneCycle().attach(engine)
    TrainingProgress().attach(engine)
    engine.load_state_dict({"epoch": done, "max_epochs": schedule.epochs, "epoch_length": schedule.epoch_length})
    engine.run(range(schedule.epoch_length))
    engine.state.losses = None
    network.eval()
