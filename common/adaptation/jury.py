"""The candidates' masks, as independent witnesses of an adapted one."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from .quality import merit, overlap, plausibility
from .slices import Scan

SHARPNESS = 4  # a candidate's weight is its merit to this power


@dataclass
class Jury:
    scan: Scan
    masks: list[Tensor] = field(default_factory=list)
    merits: list[float] = field(default_factory=list)
    generated: list[bool] = field(default_factory=list)

    @property
    def weights(self) -> list[float]:
        return [value**SHARPNESS + 1e-12 for value in self.merits]

    def add(self, probs: Tensor, masks: Tensor, *, generated: bool) -> float:
        """Return this candidate's weight."""
        self.masks.append(masks)
        self.generated.append(generated)
        self.merits.append(merit(probs, masks, self.scan))
        return self.weights[-1]

    def agreement(self, masks: Tensor) -> np.ndarray:
        """Per class, the weighted mean Dice with the candidates that saw the scan itself: clones can add anatomy."""
        return np.average(self._overlaps(masks), 0, np.where(self.generated, 0, self.weights))

    def credibility(self, masks: Tensor) -> np.ndarray:
        """Per class, plausibility times the mean Dice by head: one candidate can invent a structure, but few agree.

        It falls where the scan ends in the middle of the structure, which may then be any other: to nothing for a lone
        class, and to half beside other classes that vouch for the anatomy.
        """
        areas = masks[:, 1:].count_nonzero((2, 3)).cpu().numpy()
        cut = areas[[0, -1]].max(0) / areas.max(0).clip(1) / (2 if areas.any(0).sum() > 1 else 1)
        return self._overlaps(masks).mean(0) * plausibility(masks, self.scan, slack=1) * (1 - cut)

    def _overlaps(self, masks: Tensor) -> np.ndarray:
        return np.array([overlap(masks, witness) for witness in self.masks])
