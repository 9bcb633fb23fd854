"""The settings of each training stage: ours, and the published ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ignite.engine import State
from torch.optim import Adam, AdamW, Optimizer, RMSprop

from ..engine.profiles import PROFILES
from ..settings import as_choice
from .batches import WindowBatches

MOMENTS_PAPER = replace(PROFILES["paper"], late_epochs=0)  # it trains the source model as it adapts


def one_cycle(state: Any) -> float:
    """Up over the first tenth of the run, then down along a cosine."""
    done = (state.iteration + 0.5) / (state.max_epochs * state.epoch_length)
    return done / 0.1 if done < 0.1 else math.cos((done - 0.1) / 0.9 * math.pi / 2) ** 2


def stepwise(state: Any) -> float:
    return MOMENTS_PAPER.decay_after(state.iteration // state.epoch_length)


@dataclass(frozen=True, kw_only=True)
class TrainingProfile:
    """The defaults of a `train.yaml`. Each stage reads those that it has.

    Attributes:
        schedule: the factor on the learning rate. It reads the iteration, so a resumed run needs no state for it.
        passes: the epochs, if each is as long as the training set; otherwise an epoch is 100 steps.
        tuned: in 16 bits where they are native.
        shading: whether to divide coil shading out of MR scans.
        local_edges: whether the VAE's edges are taken relative to their neighbours.
        every_class: sum the local loss over the classes, in place of drawing one for each slice.
    """

    optimizer: Callable[..., Optimizer] = partial(AdamW, fused=True)  # noqa: RUF009 - never changed
    schedule: Callable[[State], float] = one_cycle
    learning_rate: float | None = 0.003
    batch_size: int = 8
    passes: int | None = None
    tuned: bool = True
    augmentation: str = "robust"
    loss: str = "dice_ce"
    shading: bool = True
    disguise: bool = True
    local_edges: bool = True
    kl_weight: float = 0.2
    segmentation_weight: float = 1.0
    perceptual_weight: float = 1.0
    every_class: bool = False
    source_weight: float | None = None

    def epoch_length(self, batches: WindowBatches) -> int:
        return batches.pass_length if self.passes else 100


FAST = TrainingProfile()
PAPER = TrainingProfile(
    optimizer=Adam,
    schedule=lambda _: 1.0,
    tuned=False,
    augmentation="paper",
    loss="cross_entropy",
    shading=False,
    disguise=False,
    local_edges=False,
    kl_weight=1.0,
    segmentation_weight=0.0,
    perceptual_weight=0.0,
    every_class=True,
    source_weight=0.0,
)
STAGES = {
    "source": {
        "fast": replace(FAST, batch_size=16),
        "paper": replace(
            PAPER,
            optimizer=partial(Adam, weight_decay=MOMENTS_PAPER.weight_decay),
            schedule=stepwise,
            learning_rate=MOMENTS_PAPER.learning_rate,
            batch_size=MOMENTS_PAPER.batch_size,
            passes=150,
        ),
    },
    "vae": {"fast": FAST, "paper": replace(PAPER, optimizer=RMSprop, learning_rate=1e-4)},
    "finetuned": {"fast": replace(FAST, learning_rate=None), "paper": replace(PAPER, learning_rate=None)},
}


def training_profile(stage: str, profile: str) -> TrainingProfile:
    return as_choice("profile", profile, STAGES[stage])
