"""Where to crop a scan that shows far more than the network was trained on."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from scipy import ndimage

from ...data.tally import Tally
from ...data.voxel_set import VoxelSet
from ...quality.second_look import Sighting
from ...shape import Box, box_shape, enclosing
from ..results import Case


def field_size(case: Case) -> list[int] | None:
    """The rows and columns of a crop; None if it would gain little, or some class is known to be scattered."""
    plane, runner = case.scan.shape[1:], case.runner
    size = np.minimum(runner.card.tiling.crop[:2] or runner.tiles.size[1:], plane).tolist()
    scattered = any(prior.structure.one_piece is False for prior in case.priors.values())
    return size if not scattered and math.prod(plane) > 1.5 * math.prod(size) else None


def likely_fields(masks: Mapping[int, VoxelSet], look: Mapping[int, Sighting], size: Sequence[int]) -> Iterator[Box]:
    """Best first, around the places where a second look confirms as many classes as it can."""
    plane, heat = next(iter(masks.values())).shape[1:], np.zeros(1)
    for k, mask in masks.items():
        confirmed = mask.index[look[k].found.voxels.holds(mask.index)]
        columns = np.bincount(confirmed % mask.plane, minlength=mask.plane).reshape(plane).astype(np.float32)
        heat = heat + np.log(ndimage.gaussian_filter(columns, size[0] / 6) + 0.01)
    while np.isfinite(heat.max()):
        centre = np.array(np.unravel_index(heat.argmax(), plane))
        heat[_around(centre, [n * 2 // 3 for n in size], plane)] = -np.inf
        yield _around(centre, size, plane)


def centred(masks: Iterable[VoxelSet], window: Box) -> Box:
    """The window, moved to have these masks in its middle."""
    if not (found := [mask for mask in masks if len(mask)]):
        return window
    spans = enclosing(mask.box for mask in found)[1:]
    return _around([(span.start + span.stop) / 2 for span in spans], box_shape(window), found[0].shape[1:])


def beyond(window: Box, probs: Tally, look: Sighting) -> Tally:
    """What lies outside a window, and is confirmed by the second look."""
    _, rows, columns = probs.voxels.coordinates()
    outside = (
        (rows < window[0].start) | (rows >= window[0].stop) | (columns < window[1].start) | (columns >= window[1].stop)
    )
    kept = outside & look.found.voxels.holds(probs.voxels.index)
    return Tally(probs.voxels[kept], probs.values[kept])


def _around(centre: Iterable[float], size: Sequence[int], plane: Sequence[int]) -> Box:
    starts = (int(np.clip(round(x - n / 2), 0, whole - n)) for x, n, whole in zip(centre, size, plane, strict=True))
    return tuple(slice(start, start + n) for start, n in zip(starts, size, strict=True))
