"""Sharpen fused probabilities with what the subject itself shows of each class: its intensities and its 3D shape.

Each cue is learnt from the class's core, where the candidates agree, and is added to the log odds. None of them can
raise a voxel that no candidate gave any probability.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from ...data.voxel_set import VoxelSet
from ...engine.scan import Scan
from ...engine.views import body, statistics
from ...models.prediction import NEVER, Odds
from ...settings import as_flag, as_number
from ...shape import Box, absolute, bounding_box, main_components, widened

ACROSS_MM = 3.5  # probabilities are smoothed across the slices with this standard deviation,
THIN = 6  # or that many times less than the structure is thick
CORE_PIXELS = 2.0  # and in all directions with this one, to find the core
BINS = 32  # of the intensity histograms, over ±3 standard deviations of the body
PIECE_SHARE = 0.3  # a one-piece class loses the components with less than this share of the best one's support
AS_SURE = 0.95  # where that is not known of a class, a component that reaches this share of its peak stays too
SUREST = 0.93  # about the mean probability that the bounded odds give a mask on which all agree
RIM = 0.8  # of the radius of the ellipsoid with the core's moments, beyond which the odds fall
MARGIN = 3  # voxels around a class that its cues see


class Looks:
    """A scan's intensities, binned.

    Attributes:
        inside: its body.
        levels: per channel, each voxel's bin.
        counts: per channel, the body's histogram.
    """

    def __init__(self, scan: Scan) -> None:
        self.spacing, self.inside = scan.spacing, body(scan.slices).any(1).cpu().numpy()
        self.levels = [self._bin(channel) for channel in scan.slices.cpu().numpy().swapaxes(0, 1)]
        self.counts = [
            sum(np.bincount(p[i], minlength=BINS) for p, i in zip(c, self.inside, strict=True)) for c in self.levels
        ]

    def smooth(self, volume: np.ndarray, pixels: float) -> np.ndarray:
        return ndimage.gaussian_filter(
            volume, pixels * self.spacing[1] / np.array(self.spacing), mode="nearest", truncate=3
        )

    def _bin(self, channel: np.ndarray) -> np.ndarray:
        smooth = torch.from_numpy(self.smooth(channel, 0.7))[:, None]
        mean, std = statistics(smooth, torch.from_numpy(self.inside)[:, None])
        return smooth.sub_(mean).div_(std).add_(3).mul_(BINS / 6).clamp_(0, BINS - 1)[:, 0].byte().numpy()


@dataclass
class Refinement:
    """The weights of the cues.

    Attributes:
        appearance: of the log ratio between an intensity's frequency in the core and in the rest of the body.
        compactness: of the distance beyond the core's ellipsoid, for one-piece classes.
        components: whether a class loses its weakly supported components, unless it is known to have several.
    """

    appearance: float = 0.6
    compactness: float = 3.0
    components: bool = True

    def __post_init__(self) -> None:
        self.appearance = as_number("appearance", self.appearance, most=1)
        self.compactness = as_number("compactness", self.compactness)
        self.components = as_flag("components", self.components)

    def __call__(self, probs: np.ndarray, box: Box, looks: Looks, *, lean: float, one_piece: bool | None) -> Odds:
        """From one class's probabilities in a box. `lean` is added to the log odds: shifted networks mostly miss."""
        shape = looks.inside.shape
        if not (possible := probs > 0.02).any():
            return Odds(VoxelSet(shape, np.zeros(0, np.int32)), np.zeros(0, np.float32))
        inner = widened(bounding_box(possible), MARGIN, probs.shape)
        box = absolute(inner, box)
        odds = self._log_odds(probs[inner], box, looks, bool(one_piece)) + lean
        if one_piece is not False and self.components:
            kept = main_components(odds > 0, PIECE_SHARE, looks.smooth(probs[inner], CORE_PIXELS) ** 2)
            if not one_piece:  # it may have other true pieces, but the candidates would agree on those
                kept |= ndimage.binary_propagation((probs[inner] >= AS_SURE * probs.max()) & (odds > 0), mask=odds > 0)
            # With each piece goes its fringe, or resampling could bring that back.
            odds[ndimage.binary_dilation((odds > 0) & ~kept) & ~kept] = NEVER
        near = ndimage.maximum_filter(odds > -4, 3)
        return Odds(VoxelSet.from_box(shape, box, near), odds[near].astype(np.float32))

    def _log_odds(self, probs: np.ndarray, box: Box, looks: Looks, one_piece: bool) -> np.ndarray:
        support, inside = looks.smooth(probs, CORE_PIXELS), looks.inside[box]
        core = support > support.max() / 2
        core = main_components(core, PIECE_SHARE, support**3) if one_piece else core
        sigma = min(ACROSS_MM / looks.spacing[0], _thickness(probs > probs.max() / 2) / THIN)
        smooth = ndimage.gaussian_filter1d(probs, sigma, 0, mode="nearest")
        odds = np.log((smooth + 0.002) / (1.2 - smooth))  # bounded, as the networks are overconfident
        for levels, counts in zip(looks.levels, looks.counts, strict=True):
            rest = counts - np.bincount(levels[box][inside], 1 - (1 - support[inside]) ** 4, BINS)
            own = np.bincount(levels[box][core], support[core] ** 2 * probs[core], BINS)
            odds += (self.appearance / len(looks.levels) * np.log(_density(own) / _density(rest)))[levels[box]]
        return odds - self.compactness * np.maximum(_radius(core) - RIM, 0) if one_piece else odds


def _thickness(mask: np.ndarray) -> float:
    """The mean length, in slices, of the runs that a mask's voxels lie in."""
    edges = np.flatnonzero(np.diff(np.moveaxis(mask, 0, 2), axis=2, prepend=False, append=False))
    lengths = edges[1::2] - edges[::2]
    return float((lengths**2).sum() / lengths.sum())


def _density(counts: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter1d(counts.clip(0).astype(np.float32), 1.2, mode="nearest")
    return smooth / (smooth.sum() + 1e-12) + 1e-3


def _radius(core: np.ndarray) -> np.ndarray:
    """Each voxel's Mahalanobis distance from the core's centroid, scaled to be 1 on a solid ellipsoid's surface."""
    points = np.argwhere(core)
    precision = np.linalg.inv(np.cov(points, rowvar=False, ddof=0) * (len(points) > 1) + np.eye(3) / 4) / 5
    grids: tuple[np.ndarray, ...] = np.indices(core.shape, np.float32, sparse=True)
    offsets = [grid - float(mean) for grid, mean in zip(grids, points.mean(0), strict=True)]
    return np.sqrt(np.abs(sum(float(precision[i, j]) * offsets[i] * offsets[j] for i in range(3) for j in range(3))))
