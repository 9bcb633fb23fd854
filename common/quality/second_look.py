"""Show the network a turned and zoomed view of the scan. No method fuses or fits to what it finds there."""

import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..data.tally import Tally
from ..data.voxel_set import VoxelSet
from ..engine.runner import Runner
from ..engine.views import View
from ..models.prediction import Prediction

SECOND_VIEW = View(degrees=12, zoom=1.1, nearest=True)
SAMPLED = 32, 4  # slices that a 2D network sees again: spread over the scan, and at least over each class


@dataclass(frozen=True)
class Sighting:
    """One class in one second look, or in a weighted sum of several, on the scan's own grid.

    Attributes:
        found: how often each voxel was taken for the class.
        coverage: for each look, its weight on each slice, and how often it showed each pixel of a slice.
    """

    found: Tally
    coverage: list[tuple[np.ndarray, np.ndarray]]

    def __add__(self, other: "Sighting") -> "Sighting":
        return Sighting(self.found + other.found, self.coverage + other.coverage)

    def __mul__(self, weight: float) -> "Sighting":
        return Sighting(self.found * weight, [(weight * slices, pixels) for slices, pixels in self.coverage])

    @property
    def voxels(self) -> float:
        """How many the class has, by this evidence."""
        return float(self.found.values.sum() / sum(slices.mean() * pixels.mean() for slices, pixels in self.coverage))

    def compare(self, mask: VoxelSet) -> tuple[np.ndarray, np.ndarray]:
        """Per slice, the two parts of their Dice. What the view pushed out of the scan is not held against the mask."""
        slices, pixels = np.divmod(mask.index, mask.plane)
        shown = sum(weights * np.bincount(slices, copies[pixels], len(weights)) for weights, copies in self.coverage)
        return 2 * self.found.per_slice(mask), shown + self.found.per_slice()


def look_again(
    runner: Runner, prediction: Prediction, places: np.ndarray | None = None, shape: tuple[int, ...] | None = None
) -> dict[int, Sighting]:
    """It costs at most one pass of one network.

    Args:
        places: if the runner shows a version of a scan of this `shape`, the scan's pixel for each of the version's.
    """
    (count, *plane), masks, shape = prediction.shape, prediction.masks, shape or prediction.shape
    only = np.zeros(count, bool)
    only[:: math.ceil(count / SAMPLED[0]) if runner.flat else 1] = True
    for mask in masks.values():
        if only[held := np.flatnonzero(mask.sections[0])].sum() < SAMPLED[1]:
            only[held[:: max(1, len(held) // SAMPLED[1])]] = True
    sources, size, seen = SECOND_VIEW.sources(*plane), shape[1] * shape[2], defaultdict(list)
    sources = sources if places is None else places[sources]
    for pieces in runner.first().masks(SECOND_VIEW, only):
        for k, piece in pieces.items():
            slices, pixels = np.divmod(piece.index, piece.plane)
            seen[k].append(slices * size + sources[pixels])
    coverage, sightings = [(only.astype(float), np.bincount(sources, minlength=size).astype(np.float32))], {}
    for k in masks:
        index = np.concatenate([np.zeros(0, np.int32), *seen.pop(k, ())])
        sightings[k] = Sighting(Tally.of(shape, index, np.ones(len(index), np.float32)), coverage)
    return sightings
