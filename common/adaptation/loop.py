"""The one adaptation loop. Methods differ in what they minimize, and in their handlers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ..losses import Targets, Term
from .adam import Adam
from .profiles import Profile
from .runner import Runner

Objective = Callable[[Any, int], dict[str, Tensor]]


class Handler(Protocol):
    def attach(self, engine: Engine) -> None: ...


@dataclass
class Run:
    """One run of the loop, as `engine.state.run`. Handlers are shared between subjects, so all state is here.

    Attributes:
        targets: for all the slices, in the shape-moment methods.
        report: handlers may add entries for the subject's report.
    """

    profile: Profile
    optimizer: Adam
    targets: Targets | None = None
    report: dict[str, Any] = field(default_factory=dict)


def minimize(
    objective: Objective,
    parameters: Sequence[Tensor],
    batches: Iterator[Any],
    *,
    profile: Profile,
    handlers: Sequence[Handler],
    epoch_length: int = 1,
    targets: Targets | None = None,
) -> dict[str, Any]:
    """Run Adam on `parameters`, in place, and return entries for the report.

    Args:
        objective: maps a batch and the epoch to tensors, among them the `losses` to sum. Handlers find them in
            `engine.state.output`.
    """
    optimizer = Adam(parameters, profile.learning_rate, profile.weight_decay)

    @torch.enable_grad()
    def step(engine: Engine, batch: Any) -> dict[str, Tensor]:
        output = objective(batch, engine.state.epoch)
        optimizer.step(output["losses"].sum())
        return {name: tensor.detach() for name, tensor in output.items()}

    engine = Engine(step)
    engine.state.run = run = Run(profile, optimizer, targets)  # type: ignore[attr-defined]
    for handler in handlers:
        handler.attach(engine)
    engine.run(batches, max_epochs=profile.epochs + profile.late_epochs, epoch_length=epoch_length)
    return {"steps": engine.state.iteration, **run.report}


def adapt(
    runner: Runner,
    parameters: list[nn.Parameter],
    targets: Targets,
    *,
    terms: Sequence[Term],
    handlers: Sequence[Handler],
    profile: Profile,
    seed: int,
) -> dict[str, Any]:
    """Minimize the sum of `terms` on the runner's `probs` for batches of slice indices."""

    def objective(batch: Tensor, epoch: int) -> dict[str, Tensor]:
        probs = runner.forward(runner.scan.slices, batch, profile.stride)
        problems, late = targets[batch].problems(probs), epoch > profile.epochs
        losses = [
            sum(term(*problem) for problem in problems) if late or not term.late else probs.new_zeros(())
            for term in terms
        ]
        return {"probs": probs, "losses": torch.stack(losses)}  # type: ignore[arg-type]

    batches, length = runner.batches(profile, seed)
    return minimize(
        objective, parameters, batches, profile=profile, handlers=handlers, epoch_length=length, targets=targets
    )
