"""The candidates' predictions: fused by their merit, and as independent witnesses of an adapted mask."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...data.voxel_set import VoxelSet
from ...models.prediction import Prediction, Region
from ...quality.evidence import plausibility
from ...quality.states import cuts
from ...shape import Box, box_shape, enclosing
from ..results import Case

SHARPNESS = 4  # a candidate's weight is its merit to this power
NEIGHBOUR_MM = 3.0
TRACE = 1e-3  # lower probabilities are not kept


class Testimony(NamedTuple):
    """One prediction of one class."""

    mask: VoxelSet
    voxels: VoxelSet
    probs: np.ndarray

    @classmethod
    def of(cls, region: Region) -> "Testimony":
        kept = region.probs > TRACE
        return cls(region.mask, region.voxels[kept], region.probs[kept])

    def box(self, least: float) -> Box | None:
        """Around where it is likelier than this."""
        return likely.box if len(likely := self.voxels[self.probs > least]) else None

    def dense(self, box: Box) -> np.ndarray:
        return self.voxels.paint(np.zeros(box_shape(box), np.float32), box, self.probs)


def merit(region: Region, k: int, case: Case) -> float:
    """A score that costs no forward pass, for choosing among the masks of one scan.

    It multiplies confidence, agreement between neighbouring slices, and plausibility. The agreement depends on the
    anatomy and on the slice thickness, so scores of different scans cannot be compared.
    """
    if not len(mask := region.mask):
        return 0.0
    held, faint = (region.probs[where].sum(dtype=np.float64) for where in (region.wins, region.probs > 0.05))
    step, smoothness = max(1, round(NEIGHBOUR_MM / case.scan.spacing[0])), 1.0
    if (count := mask.shape[0]) > step:
        earlier, later = mask[mask.within(slice(0, count - step))], mask[mask.within(slice(step, count))]
        smoothness = later.dice(VoxelSet(mask.shape, earlier.index + step * mask.plane))
    return (
        held**2
        / max(len(mask) * faint, 1e-6)
        * smoothness
        * plausibility(mask, case.priors[k].structure, case.scan, slack=0)
    )


@dataclass
class Jury:
    """It hears only these `classes`."""

    case: Case
    classes: Collection[int]
    witnesses: list[dict[int, Testimony]] = field(default_factory=list)
    merits: list[float] = field(default_factory=list)
    generated: list[bool] = field(default_factory=list)

    @property
    def weights(self) -> np.ndarray:
        weights = np.power(self.merits, SHARPNESS) + 1e-12
        weights[0] *= self.case.runner.passes  # the source, which is heard first, has a voice for each fold and flip
        return weights / weights.sum()

    def add(self, prediction: Prediction, *, generated: bool) -> None:
        self.witnesses.append({k: Testimony.of(prediction.regions[k]) for k in self.classes})
        self.generated.append(generated)
        self.merits.append(float(np.mean([merit(prediction.regions[k], k, self.case) for k in self.classes])))

    def box(self, k: int) -> Box | None:
        """Around all that any witness takes for likely enough to matter."""
        least = (0.02 / len(self.witnesses) / self.weights).clip(max=1)
        return enclosing(filter(None, (w[k].box(bar) for w, bar in zip(self.witnesses, least, strict=True)))) or None

    def fused(self, k: int, box: Box) -> np.ndarray:
        total = np.zeros(box_shape(box), np.float32)
        for witness, weight in zip(self.witnesses, self.weights.tolist(), strict=True):
            total += weight * witness[k].dense(box)
        return total

    def agreement(self, k: int, mask: VoxelSet) -> float:
        """The weighted mean Dice with the candidates that saw the scan itself: clones can add anatomy."""
        return float(np.average(self._overlaps(k, mask), weights=np.where(self.generated, 0, self.weights)))

    def credibility(self, k: int, prediction: Prediction) -> float:
        """Plausibility times the mean Dice by head: one candidate can invent a structure, but few agree.

        It falls where the scan ends in the middle of the structure, which may then be any other: to nothing for a lone
        class, and to half beside other classes that vouch for the anatomy.
        """
        mask, scan = prediction.regions[k].mask, self.case.scan
        cut = cuts(mask, scan.placement.faces)[0] / (2 if sum(map(bool, prediction.masks.values())) > 1 else 1)
        return (
            np.mean(self._overlaps(k, mask))
            * plausibility(mask, self.case.priors[k].structure, scan, slack=1)
            * (1 - cut)
        )

    def _overlaps(self, k: int, mask: VoxelSet) -> list[float]:
        return [mask.dice(witness[k].mask) for witness in self.witnesses]
