"""The two schedules: the published one, and the short one."""

from dataclasses import KW_ONLY, dataclass, replace


@dataclass(frozen=True)
class Profile:
    """How long and how hard to adapt.

    Attributes:
        epochs: length of the first phase.
        late_epochs: length of the second, which adds the `late` terms; skipped when there are none.
        full_epochs: whether an epoch passes over every slice, or is a single batch.
        decay: the learning rate is multiplied by this every `decay_every` epochs.
        restart: the second phase is a new run from the first one's weights, with a new optimizer at the first rate.
        adam: otherwise plain gradient descent.
        printed_terms: see `Targets.as_printed`.
        tuned: in 16 bits where they are native; otherwise float32.
        stride: the loss sees every so many rows and columns. At full size it costs as much as a small network.
        instance_rates: factors on the learning rate for a network with InstanceNorm, which a high one wrecks: with
            entropy alone, and with a term that holds the classes' sizes.
        drop_pieces: whether a windowed network's mask ends by losing the pieces that raise the loss.
    """

    name: str
    _: KW_ONLY
    epochs: int
    late_epochs: int = 0
    full_epochs: bool = False
    batch_size: int
    learning_rate: float
    decay: float = 1
    decay_every: int = 1
    weight_decay: float = 0
    restart: bool = False
    adam: bool = True
    printed_terms: bool = False
    tuned: bool
    stride: int = 1
    instance_rates: tuple[float, float] = (1, 1)
    drop_pieces: bool = False

    def batch(self, slices: int) -> int:
        """Single batches are twice as large for a deep scan, of which they would see too little."""
        return self.batch_size * (2 if not self.full_epochs and slices > 8 * self.batch_size else 1)

    def decay_after(self, epochs: int) -> float:
        """The factor on the learning rate once this many epochs are done."""
        restarted = self.restart and self.late_epochs and epochs >= self.epochs
        return self.decay ** ((epochs - self.epochs if restarted else epochs) // self.decay_every)

    def with_steps(self, steps: int) -> "Profile":
        """This profile, cut or stretched to a number of steps that is shared among the phases as before."""
        total = self.epochs + self.late_epochs
        late = steps * self.late_epochs // total
        decay = self.decay ** (total / max(steps, 1))  # ends at the same rate
        return replace(self, epochs=steps - late, late_epochs=late, full_epochs=False, decay=decay)


PROFILES = {
    "fast": Profile(
        name="fast",
        epochs=6,
        late_epochs=18,
        batch_size=6,
        learning_rate=1e-2,
        decay=0.975,
        weight_decay=1e-4,
        tuned=True,
        stride=2,
        instance_rates=(0.1, 0.3),
        drop_pieces=True,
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
        restart=True,
        printed_terms=True,
        tuned=False,
    ),
}
# What `fast` needs where a BatchNorm network sees whole slices, and so few of them that each step sees all the anatomy.
BRIEF = replace(PROFILES["fast"], epochs=3, late_epochs=9, batch_size=4, learning_rate=1.4e-2, decay=0.96)
BRIEF_SLICES = 32
