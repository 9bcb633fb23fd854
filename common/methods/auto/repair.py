"""Mend one class's probabilities with what its pieces, its intensities and the labelled shapes say."""

from collections.abc import Callable

import numpy as np
import torch
from monai.networks.layers import gaussian_1d, separable_filtering
from nibabel.affines import from_matvec
from scipy import ndimage

from ...data.resampling import resample
from ...data.sketches import CUBE, cube_to_mask, overlaps, sketch, unpack
from ...data.tally import Tally
from ...data.voxel_set import VoxelSet
from ...engine.contrast import body, statistics
from ...engine.scan import Scan
from ...models.prediction import NEVER, Odds
from ...shape import Box, main_components

BINS = 32  # of the intensity histograms, over ±3 standard deviations of the body


def main_pieces(mask: np.ndarray, probs: np.ndarray, share: float, nearness: np.ndarray | float = 1) -> np.ndarray:
    """Without the components that have less than a share of the best one's support, which is not always the largest."""
    return main_components(mask, share, nearness * ndimage.uniform_filter(probs, (1, 5, 5)) ** 2)


def best_mask(probs: Tally, share: float, nearness: Callable[[Box], np.ndarray | float]) -> tuple[VoxelSet, Tally]:
    """The mask of its `main_pieces`, and the probabilities without the other pieces."""
    mask = probs.voxels[likely := probs.values > 0.5]
    if not (len(mask) and share):
        return mask, probs
    dense = probs.dense(mask.box)
    kept = main_pieces(dense > 0.5, dense, share, nearness(mask.box))[dense > 0.5]
    others = ~likely
    others[likely] = kept
    return mask[kept], Tally(probs.voxels[others], probs.values[others])


class Appearance:
    """A scan's intensities, binned. What a class looks like is learnt from the scan, so it holds for any contrast."""

    def __init__(self, scan: Scan) -> None:
        inside = body(scan.slices).any(1, keepdim=True)
        self.inside, self.levels, self.counts = inside[:, 0].cpu().numpy(), [], []
        kernel = gaussian_1d(torch.tensor(0.7), approx="sampled", normalize=True).to(scan.slices)
        for channel in scan.slices.unbind(1):
            smooth = channel.clone()
            for part in smooth.split(16):
                part.copy_(separable_filtering(part[None], [kernel] * 2, "replicate")[0])
            mean, std = statistics(smooth[:, None], inside)
            levels = smooth.sub_(mean).div_(std).add_(3).mul_(BINS / 6).clamp_(0, BINS - 1).byte()
            self.levels.append(levels.cpu().numpy())
            self.counts.append(((levels + 1) * inside[:, 0]).flatten().bincount(minlength=BINS + 1)[1:].cpu().numpy())

    def log_odds(self, probs: np.ndarray, core: np.ndarray, box: Box) -> np.ndarray:
        """How much more often each voxel's intensity occurs in the class than in the rest of the body."""
        inside, odds, support = self.inside[box], np.zeros_like(probs), ndimage.uniform_filter(probs, (1, 5, 5))
        for levels, counts in zip(self.levels, self.counts, strict=True):
            rest = counts - np.bincount(levels[box][inside], 1 - (1 - support[inside]) ** 4, BINS)
            own = np.bincount(levels[box][core], support[core] ** 2 * probs[core], BINS)
            odds += np.log(_density(own) / _density(rest)).astype(np.float32)[levels[box]]
        return odds / len(self.levels)


def shape_log_odds(core: np.ndarray, sketches: list[str], temperature: float) -> np.ndarray:
    """From the labelled shapes that are most like the mask, laid over it."""
    shapes = unpack(tuple(sketches))
    alike = overlaps(shapes, [sketch(core).ravel()])[:, 0]
    atlas = np.average(shapes, 0, np.exp((alike - alike.max()) / temperature)).reshape(CUBE).astype(np.float32)
    to_atlas = from_matvec(np.eye(3), np.ones(3)) @ np.linalg.inv(cube_to_mask(core))
    return log_odds(resample(torch.from_numpy(np.pad(atlas, 1))[None], to_atlas, core.shape)[0].numpy(), 0.05)


def as_odds(odds: np.ndarray, kept: np.ndarray, shape: tuple[int, ...], box: Box) -> Odds:
    """With each piece that is not kept goes its fringe, or resampling could bring that back."""
    odds = np.where(ndimage.binary_dilation((odds > 0) & ~kept) & ~kept, NEVER, odds).astype(np.float32)
    near = ndimage.maximum_filter(odds > -3, 3)
    return Odds(VoxelSet.from_box(shape, box, near), odds[near])


def log_odds(probs: np.ndarray, slack: float) -> np.ndarray:
    """Bounded, as neither a network nor an atlas is ever as sure as it says."""
    return np.log((probs + slack) / (1 + slack - probs))


def _density(counts: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter1d(counts.clip(0).astype(np.float32), 1.2, mode="nearest")
    return smooth / (smooth.sum() + 1e-12) + 1e-3
