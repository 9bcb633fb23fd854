"""What can be measured of one class's mask without its label."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..data.classes import Structure
from ..data.sketches import overlaps, sketch, unpack
from ..data.voxel_set import VoxelSet
from ..engine.scan import Scan
from ..shape import log_size, widened
from .second_look import Sighting
from .states import CUT, cuts

LEAST_STD = 0.15  # of a log size, so that a few similar training labels do not make every other size implausible
NEAREST = 3  # labelled shapes that a mask is compared with
EDGE_SLICES = 12  # on which its outline is measured


@dataclass(frozen=True)
class Evidence:
    """Of a mask that is not empty. What the model does not know of the class is None.

    Attributes:
        agreement: its Dice with a second look.
        edges: how much steeper the scan is along its outline than just beside it.
        size: how far its volume and its spreads lie from the labelled scans', in standard deviations.
        shape: its Dice with the most alike labelled shapes, once place and size are matched.
        place: its `Spot.distance` from where the other classes put it; 0 if they do not.
    """

    agreement: float
    edges: float
    size: float | None
    shape: float | None
    place: float = 0.0


def measure(mask: VoxelSet, sighting: Sighting, known: Structure, scan: Scan) -> Evidence:
    """All but its `place`, which depends on the other masks."""
    both, total = (part.sum() for part in sighting.compare(mask))
    dense = mask.dense(box := widened(mask.box, 4, mask.shape))
    held = np.flatnonzero(dense.any((1, 2)))
    chosen = held[np.unique(np.linspace(0, len(held) - 1, EDGE_SLICES).round().astype(int))]
    images = scan.slices[box[0], :, box[1], box[2]][chosen]
    deviations, shapes = size_deviations(mask, known, scan), None
    if known.sketches:
        shapes = np.sort(overlaps(unpack(tuple(known.sketches)), [sketch(dense).ravel()])[:, 0])[-NEAREST:]
    return Evidence(
        float(both / total) if total else 1.0,  # the view does not show it, so nothing speaks against it
        _edges(images, torch.from_numpy(dense[chosen]).to(images)[:, None]),
        None if deviations is None else float(np.sqrt(np.mean(deviations**2))),
        None if shapes is None else float(shapes.mean()),
    )


def size_deviations(mask: VoxelSet, known: Structure, scan: Scan) -> np.ndarray | None:
    """Of its volume, and then of its spreads. Where the scan cuts it off, it may be as small as it likes."""
    if not (usual := known.log_size_mean):
        return None
    cut, spread = cuts(mask, scan.placement.faces) >= CUT, np.maximum(known.log_size_std or 0, LEAST_STD)
    excess = (log_size(mask.sections, scan.spacing)[: len(usual)] - usual) / spread
    return np.where(np.r_[cut.any(), cut][: len(usual)], excess.clip(0), excess)


def _edges(images: Tensor, masks: Tensor) -> float:
    def rim(width: int) -> Tensor:
        share = masks
        for rows, columns in (width, 1), (1, width):
            share = F.avg_pool2d(share, (rows, columns), 1, (rows // 2, columns // 2), count_include_pad=False)
        return (share > 0) & (share < 1)

    padded = F.pad(images, (2, 2, 2, 2), "replicate")
    smooth = F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1)
    slope = torch.hypot(smooth[..., 2:, 1:-1] - smooth[..., :-2, 1:-1], smooth[..., 1:-1, 2:] - smooth[..., 1:-1, :-2])
    near, wide = (float((slope * band).sum() / band.sum().clamp(min=1)) for band in (rim(3), rim(7)))
    return near / wide if wide else 1.0
