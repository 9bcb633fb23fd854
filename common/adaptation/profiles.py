"""The two schedules: the published one, and the short one."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Profile:
    """How long and how hard to adapt.

    Attributes:
        epochs: length of the first phase.
        late_epochs: length of the second, which adds the `late` terms; skipped when there are none.
        full_epochs: whether an epoch passes over every slice, or is a single batch.
        decay: the learning rate is multiplied by this every `decay_every` epochs.
        tuned: channels-last, and bfloat16 where it is native; otherwise plain float32.
    """

    name: str
    epochs: int
    late_epochs: int
    full_epochs: bool
    batch_size: int
    learning_rate: float
    decay: float
    decay_every: int
    weight_decay: float
    tuned: bool

    def epoch_length(self, slices: int) -> int:
        return math.ceil(slices / self.batch_size) if self.full_epochs else 1

    def with_steps(self, steps: int) -> "Profile":
        """This profile, cut or stretched to a number of steps that is shared among the phases as before."""
        total = self.epochs + self.late_epochs
        late = steps * self.late_epochs // total
        decay = self.decay ** (total / max(steps, 1))  # ends at the same rate
        return replace(self, epochs=steps - late, late_epochs=late, full_epochs=False, decay=decay)


PROFILES = {
    "fast": Profile(
        name="fast",
        epochs=12,
        late_epochs=28,
        full_epochs=False,
        batch_size=8,
        learning_rate=6e-3,
        decay=0.985,
        decay_every=1,
        weight_decay=1e-4,
        tuned=True,
    ),
    "paper": Profile(
        name="paper",
        epochs=150,
        late_epochs=200,
        full_epochs=True,
        batch_size=22,
        learning_rate=5e-4,
        decay=0.9,
        decay_every=20,
        weight_decay=1e-4,
        tuned=False,
    ),
}
