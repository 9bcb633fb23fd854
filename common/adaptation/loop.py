"""The one adaptation loop. Methods differ only in their loss terms and handlers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ..losses import Targets, Term
from ..precision import forward
from .profiles import Profile
from .slices import shuffled


class Handler(Protocol):
    def attach(self, engine: Engine) -> None: ...


@dataclass
class Run:
    """One subject's adaptation, as `engine.state.run`. Handlers are shared between subjects, so all state is here.

    Attributes:
        targets: for all the slices.
        report: handlers may add entries for the subject's report.
    """

    profile: Profile
    optimizer: torch.optim.Optimizer
    targets: Targets
    report: dict[str, Any] = field(default_factory=dict)


def adapt(
    network: nn.Module,
    parameters: list[nn.Parameter],
    slices: Tensor,
    targets: Targets,
    *,
    terms: Sequence[Term],
    handlers: Sequence[Handler],
    profile: Profile,
    seed: int,
) -> dict[str, Any]:
    """Minimize the sum of `terms` over `parameters`, in place, and return entries for the report.

    For handlers, `engine.state.batch` holds slice indices and `engine.state.output` their `probs` and the `losses`.
    """
    optimizer = torch.optim.Adam(parameters, profile.learning_rate, weight_decay=profile.weight_decay, fused=True)
    run = Run(profile, optimizer, targets)

    @torch.enable_grad()
    def step(engine: Engine, batch: Tensor) -> dict[str, Any]:
        probs = forward(network, slices[batch], tuned=profile.tuned).softmax(1)
        expected, late = run.targets[batch], engine.state.epoch > profile.epochs
        losses = [term(probs, expected) if late or not term.late else probs.new_zeros(()) for term in terms]
        optimizer.zero_grad()
        torch.stack(losses).sum().backward()
        optimizer.step()
        return {"probs": probs.detach(), "losses": torch.stack(losses).detach()}

    engine = Engine(step)
    engine.state.run = run  # type: ignore[attr-defined]
    for handler in handlers:
        handler.attach(engine)
    batches = shuffled(len(slices), profile.batch_size, torch.Generator().manual_seed(seed))
    engine.run(batches, max_epochs=profile.epochs + profile.late_epochs, epoch_length=profile.epoch_length(len(slices)))
    return {"steps": engine.state.iteration, **run.report}
