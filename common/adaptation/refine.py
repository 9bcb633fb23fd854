"""Sharpen fused probabilities with what the subject itself shows of each class: its intensities and its 3D shape.

Each cue is learnt from the class's core, where the candidates agree, and is added to the log odds. None of them can
raise a voxel that no candidate gave any probability.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..settings import as_flag, as_number
from ..shape import bounding_box, main_components
from .slices import Scan, with_background
from .views import body

ACROSS_MM = 3.5  # probabilities are smoothed across the slices with this standard deviation
CORE_PIXELS = 2.0  # and in all directions with this one, to find the core
BINS = 32  # of the intensity histograms, over ±3 standard deviations of the body
PIECE_SHARE = 0.3  # a one-piece class loses the components with less than this share of the best one's support
SUREST = 0.93  # about the mean probability that the bounded odds give a mask on which all agree
RIM = 0.8  # of the radius of the ellipsoid with the core's moments, beyond which the odds fall


@dataclass
class Refinement:
    """The weights of the cues.

    Attributes:
        appearance: of the log ratio between an intensity's frequency in the core and in the rest of the body.
        compactness: of the distance beyond the core's ellipsoid, for one-piece classes.
        components: whether one-piece classes lose their weakly supported components.
    """

    appearance: float = 0.6
    compactness: float = 3.0
    components: bool = True

    def __post_init__(self) -> None:
        self.appearance = as_number("appearance", self.appearance, most=1)
        self.compactness = as_number("compactness", self.compactness)
        self.components = as_flag("components", self.components)

    def __call__(self, probs: Tensor, scan: Scan, *, lean: float, overlapping: bool) -> Tensor:
        """New (N, K, H, W) probabilities. `lean` is added to the log odds: under a shift, networks mostly miss."""
        inside = body(scan.slices).any(1).cpu().numpy()
        levels = [_levels(channel, inside, scan) for channel in scan.slices.cpu().numpy().swapaxes(0, 1)]
        odds = np.full(probs.shape, -20.0, np.float32)
        odds[:, 0] = 0
        for k, class_probs in enumerate(probs.cpu().numpy().swapaxes(0, 1)[1:], 1):
            if (possible := class_probs > 0.02).any():
                box = bounding_box(possible, margin=3)
                odds[:, k][box] = self._log_odds(class_probs, box, levels, inside, scan, k, lean)
        logits = torch.from_numpy(odds).to(probs.device)
        return with_background(logits[:, 1:].sigmoid(), overlapping=True) if overlapping else logits.softmax(1)

    def _log_odds(
        self,
        whole: np.ndarray,
        box: tuple,
        levels: list[np.ndarray],
        inside: np.ndarray,
        scan: Scan,
        k: int,
        lean: float,
    ) -> np.ndarray:
        probs, one_piece = whole[box], k in scan.priors and scan.priors[k].structure.one_piece
        support = _smooth(probs, CORE_PIXELS, scan)
        core = support > support.max() / 2
        core = main_components(core, PIECE_SHARE, support**3) if one_piece else core
        smooth = ndimage.gaussian_filter1d(probs, ACROSS_MM / scan.spacing[0], 0, mode="nearest")
        odds = np.log((smooth + 0.002) / (1.2 - smooth)) + lean  # bounded, as the networks are overconfident
        for channel in levels:
            near = channel[box][inside[box]]
            rest = np.bincount(channel[inside], minlength=BINS)
            rest = rest - np.bincount(near, 1 - (1 - support[inside[box]]) ** 4, BINS)
            own = np.bincount(channel[box][core], (support**2 * probs)[core], BINS)
            odds += self.appearance / len(levels) * np.log(_density(own) / _density(rest))[channel[box]]
        if one_piece:
            odds -= self.compactness * np.maximum(_radius(core) - RIM, 0)
            if self.components:  # with each piece goes its fringe, or resampling could bring that back
                kept = main_components(odds > 0, PIECE_SHARE, support**2)
                odds[ndimage.binary_dilation((odds > 0) & ~kept) & ~kept] = -20
        return odds


def _smooth(volume: np.ndarray, pixels: float, scan: Scan) -> np.ndarray:
    return ndimage.gaussian_filter(
        volume, pixels * scan.spacing[1] / np.array(scan.spacing), mode="nearest", truncate=3
    )


def _levels(channel: np.ndarray, inside: np.ndarray, scan: Scan) -> np.ndarray:
    """Each voxel's histogram bin."""
    smooth = _smooth(channel, 0.7, scan)
    values = smooth[inside] if inside.any() else smooth
    return (((smooth - values.mean()) / (values.std() + 1e-12) + 3) * (BINS / 6)).clip(0, BINS - 1).astype(np.uint8)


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
