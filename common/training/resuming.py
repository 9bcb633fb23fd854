"""Keep an engine's `network` and `optimizer` after each epoch, and go on from there after a kill."""

from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..models.weights import save_state


def seed_epoch(engine: Any, seed: int) -> None:
    """So that a resumed run gives the model that an unbroken one would."""
    torch.manual_seed(seed * 1_000_003 + engine.state.epoch)


def keep_epoch(engine: Any, path: Path, **more: Any) -> None:
    if not engine.state.output["loss"].isfinite():
        raise InputError(f"the loss is not finite in epoch {engine.state.epoch}. Lower --learning_rate.")
    state = {"network": engine.network.state_dict(), "optimizer": engine.optimizer.state_dict()}
    save_state(state | {"epoch": engine.state.epoch} | more, path)


def resume(engine: Any, saved: dict[str, Any]) -> None:
    engine.network.load_state_dict(saved["network"])
    engine.optimizer.load_state_dict(saved["optimizer"])
    engine.state.epoch, engine.state.iteration = saved["epoch"], saved["epoch"] * engine.state.epoch_length
