"""Other contrasts for (N, C, H, W) slices. Each gives the body back its mean and standard deviation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..data.intensity import TAILS, blur_matrix, sampled

SHADING_MM = 20  # the standard deviation of the blur that estimates a coil's shading


def body(slices: Tensor) -> Tensor:
    """Where a scan is brighter than its air."""
    low, high = _range(slices)
    return slices > low + 0.01 * (high - low)


def statistics(slices: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation inside a mask. No copy of the scan is made."""
    parts = _parts(slices, inside)
    count = torch.stack([mask.count_nonzero((0, 2, 3)) for _, mask in parts]).sum(0).clamp(min=1)[:, None, None]
    mean = torch.stack([(x * mask).sum((0, 2, 3)) for x, mask in parts]).sum(0)[:, None, None] / count
    squares = torch.stack([((x - mean).square() * mask).sum((0, 2, 3)) for x, mask in parts]).sum(0)
    return mean, (squares[:, None, None] / count + 1e-12).sqrt()


def brighter(slices: Tensor) -> Tensor:
    return _like((slices - _range(slices)[0]).sqrt_(), slices)


def darker(slices: Tensor) -> Tensor:
    return _like((slices - _range(slices)[0]).square_(), slices)


def inverted(slices: Tensor) -> Tensor:
    """Air stays dark."""
    low, high = _range(slices)
    return _like((1.1 * high + 0.9 * low - slices).where(body(slices), slices), slices)


def equalized(slices: Tensor) -> Tensor:
    """Halfway to a flat histogram."""
    low, high = _range(slices)
    shares = (slices - low).div_((high - low).clamp(min=1e-12))
    for channel, inside in zip(shares.unbind(1), body(slices).unbind(1), strict=True):
        bins = ((256 * part + 1).clamp_(max=256).short() * mask for part, mask in _parts(channel, inside))
        counts = torch.stack([part.flatten().bincount(minlength=257)[1:] for part in bins]).sum(0)
        ranks = counts.cumsum(0) / counts.sum().clamp(min=1)
        for part in channel.split(16):
            part += ranks[(255 * part).long()]
    return _like(shares, slices)


def without_shading(slices: Tensor, spacing: Sequence[float]) -> Tensor:
    signal, inside = slices - _range(slices)[0], body(slices)
    floor = 0.1 * statistics(signal, inside)[0] + 1e-12
    rows, columns = (
        blur_matrix(n, SHADING_MM / mm).to(slices) for n, mm in zip(slices.shape[2:], spacing, strict=True)
    )
    for part, mask in _parts(signal, inside):
        part /= rows @ (part * mask) @ columns.T / (rows @ mask.float() @ columns.T + 1e-3) + floor
    return _like(_clipped(signal), slices)


def as_a_whole(part: Tensor, slices: Tensor) -> Tensor:
    """A crop, normalized as if it were all of the scan."""
    return _like(_clipped(part), slices, body(part))


def _clipped(slices: Tensor) -> Tensor:
    highs = [np.percentile(x[sampled(x.shape, 50_000)].cpu().numpy(), TAILS[1]) for x in slices.unbind(1)]
    return slices.minimum(slices.new_tensor(highs)[:, None, None])


def _like(changed: Tensor, slices: Tensor, inside: Tensor | None = None) -> Tensor:
    old_mean, old_std = statistics(slices, whole := body(slices))
    mean, std = statistics(changed, whole if inside is None else inside)
    return changed.sub_(mean).mul_(old_std / std).add_(old_mean)


def _parts(slices: Tensor, mask: Tensor) -> list[tuple[Tensor, Tensor]]:
    return list(zip(slices.split(16), mask.split(16), strict=True))


def _range(slices: Tensor) -> tuple[Tensor, Tensor]:
    return slices.amin((0, 2, 3), keepdim=True), slices.amax((0, 2, 3), keepdim=True)
