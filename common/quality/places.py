"""Where a class should lie, given where the others were found."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..data.classes import Structure
from ..data.voxel_set import VoxelSet
from ..engine.scan import Scan
from ..shape import Box, moments_of
from .states import cuts

SLACK = 0.25  # of the distance between two classes, by which it may differ in people unlike the labelled ones


@dataclass(frozen=True)
class Landmark:
    """A class that was found. Lengths are in mm, along slices, rows and columns.

    Attributes:
        usual: its `Structure.place`.
        leeway: how far its centre may be off: more for a class that strays or is large, or that the scan cuts.
        trust: its quality.
    """

    centre: np.ndarray
    usual: np.ndarray
    leeway: float
    trust: float

    @classmethod
    def of(cls, mask: VoxelSet, known: Structure, scan: Scan, trust: float = 1) -> "Landmark | None":
        if not (len(mask) and known.place):
            return None
        centre, spread = moments_of(mask.sections) * scan.spacing
        radius = np.linalg.norm(np.exp(known.log_size_mean[1:]) if known.log_size_mean else spread)
        leeway = max(known.place_std, radius * SLACK / 2) + radius * cuts(mask, scan.placement.faces).max()
        return cls(centre, np.array(known.place), leeway, trust)


@dataclass(frozen=True)
class Spot:
    """Where a class's centre is expected, and within how many mm."""

    centre: np.ndarray
    leeway: float

    @classmethod
    def of(cls, known: Structure, others: Collection[Landmark]) -> "Spot | None":
        """By the weighted median of their opinions, in which the near and the trusted count most."""
        if not (known.place and others):
            return None
        steps = np.array([known.place - other.usual for other in others])
        leeways = SLACK * np.linalg.norm(steps, axis=1) + [other.leeway for other in others]
        trust = np.maximum([other.trust for other in others], 0.01)
        weights, centres = trust**4 / leeways, steps + [other.centre for other in others]
        centre = np.quantile(centres, 0.5, 0, weights=weights, method="inverted_cdf")
        return cls(centre, float(np.average(leeways / trust, weights=weights)))

    def distance(self, found: Landmark) -> float:
        """In units of their leeway."""
        return float(np.linalg.norm(found.centre - self.centre) / (self.leeway + found.leeway))

    def nearness(self, box: Box, spacing: Collection[float]) -> np.ndarray:
        """For each voxel of a box, 1 at the spot, and falling with the distance from it."""
        axes = zip(np.ogrid[box], spacing, self.centre, strict=True)
        squares = sum(((index * mm - centre) / self.leeway).astype(np.float32) ** 2 for index, mm, centre in axes)
        return np.power(1 + squares, -3)
