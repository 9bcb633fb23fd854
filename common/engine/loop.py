"""The one adaptation loop. Methods differ in what they minimize, and in their handlers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from ignite.engine import Engine, Events
from torch import Tensor

from ..losses import Targets
from .profiles import Profile

Objective = Callable[[Any, int], dict[str, Tensor]]


class Handler(Protocol):
    def attach(self, engine: Engine) -> None: ...


@dataclass
class History:
    """What a run of the loop did. The `Trace` handler fills in all but the steps.

    Attributes:
        losses: per epoch, the mean of each term.
        moments: by name and per epoch, each foreground class's target in pixels.
    """

    steps: int = 0
    losses: list[list[float]] = field(default_factory=list)
    moments: dict[str, list] = field(default_factory=dict)


@dataclass
class Run:
    """One run of the loop, as `engine.state.run`. Handlers are shared between subjects, so all state is here.

    Attributes:
        targets: for all the slices, in the shape-moment methods.
    """

    profile: Profile
    optimizer: torch.optim.Optimizer
    targets: Targets | None = None
    history: History = field(default_factory=History)


def minimize(
    objective: Objective,
    parameters: Sequence[Tensor],
    batches: Iterator[Any],
    *,
    profile: Profile,
    handlers: Sequence[Handler],
    epoch_length: int = 1,
    targets: Targets | None = None,
) -> History:
    """Run the profile's optimizer on `parameters`, in place.

    Args:
        objective: maps a batch and the epoch to tensors, among them the `losses` to sum. Handlers find them in
            `engine.state.output`.
    """
    kind = torch.optim.Adam if profile.adam else torch.optim.SGD
    optimizer = kind(parameters, profile.learning_rate, weight_decay=profile.weight_decay, fused=True)

    @torch.enable_grad()
    def step(engine: Engine, batch: Any) -> dict[str, Tensor]:
        output = objective(batch, engine.state.epoch)
        output["losses"].sum().backward(inputs=list(parameters))
        optimizer.step()
        optimizer.zero_grad()
        return {name: tensor.detach() for name, tensor in output.items()}

    engine = Engine(step)
    engine.state.run = run = Run(profile, optimizer, targets)  # type: ignore[attr-defined]
    if profile.restart:
        engine.add_event_handler(Events.EPOCH_STARTED(once=profile.epochs + 1), lambda: optimizer.state.clear())
    for handler in handlers:
        handler.attach(engine)
    engine.run(batches, max_epochs=profile.epochs + profile.late_epochs, epoch_length=epoch_length)
    run.history.steps = engine.state.iteration
    return run.history
