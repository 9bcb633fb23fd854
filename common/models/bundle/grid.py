"""Take a scan through a bundle's own preprocessing, and keep track of where it ends up."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.data.utils import no_collation
from monai.transforms import (
    InvertibleTransform,
    Lambdad,
    MapTransform,
    Spacingd,
    Transposed,
    convert_applied_interp_mode,
)
from torch import Tensor

from ...data.geometry import slice_axis
from ...data.intensity import finite
from ...data.placement import Placement
from ...data.resampling import outline, resample
from ...errors import InputError, describe

MONAI_VOXELS = 2**24  # up to which `Spacingd` resamples itself. It takes about 100 bytes for each


@dataclass(frozen=True, kw_only=True)
class BundlePlacement(Placement):
    """It can also go back by the bundle's own inverse transforms.

    Attributes:
        moves: each transform that changed the grid, with the key that it changed and what it recorded; None if
            the scan was too large for them.
        data: all that preprocessing left, which the bundle's post-processing may read.
        recorded: the affine that MONAI gives the volume. It takes no note of a `Transposed`.
    """

    moves: list[tuple[Any, str, list[dict]]] | None
    data: dict[str, Any]
    recorded: Tensor

    def invert(self, values: Tensor, *, nearest: bool) -> Tensor:
        if self.moves is None:
            return replace(self, nearest=(0, 1, 2) if nearest else ()).to_file(values)
        history = copy.deepcopy([operation for _, _, operations in self.moves for operation in operations])
        history = convert_applied_interp_mode(history, mode="nearest", align_corners=None) if nearest else history
        values = MetaTensor(values, self.recorded, applied_operations=history)
        for transform, key, _ in reversed(self.moves):
            values = transform.inverse({key: values})[key]
        return torch.as_tensor(values).as_subclass(Tensor)


@dataclass(frozen=True)
class Preprocessing:
    """The bundle's transforms after loading.

    Attributes:
        keys: what it loads. Several, such as the phases of a CT, take a scan's channels in order.
        across: for a 2D network, the axis of the preprocessed volume that it is run across.
    """

    transforms: list
    keys: list[str]
    across: int | None

    def __post_init__(self) -> None:
        for transform in self.transforms:  # some also name a label
            if isinstance(transform, MapTransform):
                transform.allow_missing_keys = True

    @property
    def opaque(self) -> bool:
        """Whether only its own inverse can be trusted, as somebody's own code may move voxels without a trace."""
        return any(map(_has_own_inverse, self.transforms))

    def __call__(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, BundlePlacement]:
        shape, key = tuple(voxels.shape[1:]), self.keys[0]
        meta = {"original_channel_dim": 0, "original_affine": affine, "spatial_shape": np.array(shape)}
        data: dict[str, Any] = {}
        for name, part in zip(self.keys, finite(voxels).clone().chunk(len(self.keys)), strict=True):
            data |= {name: MetaTensor(part, torch.from_numpy(affine), dict(meta)), f"{name}_meta_dict": dict(meta)}
        del part
        to_grid, moves, large = np.eye(4), [], False
        for transform in self.transforms:
            size, before, count = data[key].shape[1:], data[key].affine.clone(), len(data[key].applied_operations)
            try:
                spaced = _space_large(transform, data) if isinstance(transform, Spacingd) and not self.opaque else {}
                data, large = data | spaced if spaced else dict(transform(data)), large or bool(spaced)
            except Exception as error:  # a bundle's transform can raise anything
                name = type(transform).__name__
                raise InputError(f"source_bundle's preprocessing fails on it, in {name}: {describe(error)}") from None
            if key != "image" and "image" in data:  # the keys were joined into the network's input
                joined = MetaTensor(torch.as_tensor(data["image"]).as_subclass(Tensor), before)
                data["image"], key, count = joined, "image", 0
            if not isinstance(volume := data[key], MetaTensor) or volume.ndim != 4:
                raise InputError("source_bundle's preprocessing must keep a scan a 3D MetaTensor, so as to invert it.")
            step = np.linalg.inv(volume.affine.numpy()) @ before.numpy()
            if isinstance(transform, Transposed) and key in transform.keys:
                step = np.eye(4)[[*(axis - 1 for axis in (transform.transform.indices or (0, 3, 2, 1))[1:]), 3]]
            operations, moved = volume.applied_operations[count:], not np.allclose(step, np.eye(4))
            if moved or volume.shape[1:] != size:
                undone = spaced or (operations and isinstance(transform, InvertibleTransform))
                if not (undone and (moved or _is_monais(transform))):
                    name = type(transform).__name__
                    raise InputError(f"source_bundle's {name} changes the grid in a way that MONAI cannot invert.")
            elif not _has_own_inverse(transform):
                continue
            to_grid = step @ to_grid
            moves.append((transform, key, operations))

        volume, grid = data[key], tuple(data[key].shape[1:])
        across = int(np.abs(to_grid[:3, slice_axis(affine, shape)]).argmax()) if self.across is None else self.across
        # Slice by slice, as the inferer reads it, so that post-processing's copy of the scan is the same one.
        laid_out = volume.as_tensor().float().movedim(1 + across, 0).contiguous().movedim(0, 1 + across)
        data[key] = MetaTensor(laid_out).copy_meta_from(volume)
        return laid_out, BundlePlacement(
            shape=shape,
            affine=affine,
            grid=grid,
            to_grid=to_grid,
            across=across,
            kept=_kept(to_grid, shape, grid),
            moves=None if large else moves,
            data=data,
            recorded=volume.affine,
        )


def _space_large(transform: Any, data: dict[str, Any]) -> dict[str, MetaTensor]:
    """What a `Spacingd` makes of a large scan, interpolated an axis at a time; nothing for any other."""
    keys = [str(key) for key in transform.keys if key in data]
    places = [transform.keys.index(key) for key in keys]
    if any(str(transform.padding_mode[n]) != "border" or transform.align_corners[n] for n in places):
        return {}
    stand_ins = {key: MetaTensor(data[key].as_tensor(), data[key].affine) for key in keys}
    planned, spaced = transform(stand_ins, lazy=True), {}
    for key, mode in zip(keys, (str(transform.mode[n]) for n in places), strict=True):
        shape, affine = tuple(map(int, planned[key].peek_pending_shape())), planned[key].peek_pending_affine()
        if mode not in ("bilinear", "nearest") or max(math.prod(shape), data[key][0].numel()) <= MONAI_VOXELS:
            return {}
        matrix = np.linalg.inv(data[key].affine.numpy()) @ affine.numpy()
        values = resample(data[key].as_tensor().float(), matrix, shape, range(3 * (mode == "nearest")))
        spaced[key] = MetaTensor(values, meta=data[key].meta | {"affine": affine})
    return spaced


def _is_monais(transform: Any) -> bool:
    return type(transform).__module__.startswith("monai.") and not isinstance(transform, Lambdad)


def _has_own_inverse(transform: Any) -> bool:
    if isinstance(transform, Lambdad):
        return any(inverse is not no_collation for inverse in transform.inv_func)
    return isinstance(transform, InvertibleTransform) and not _is_monais(transform)


def _kept(to_grid: np.ndarray, shape: tuple[int, ...], grid: tuple[int, ...]) -> tuple[slice, ...]:
    """The part of the file that was not cropped away. Resampling alone loses under a voxel, which is filled in."""
    to_file = np.linalg.inv(to_grid)
    (low, high), slack = outline(to_file, grid), np.abs(to_file[:3, :3]).sum(1) * 0.999
    return tuple(
        slice(0 if first + 0.5 < spare else int(np.ceil(first)), n if n - 0.5 - last < spare else int(last) + 1)
        for first, last, spare, n in zip(low, high, slack, shape, strict=True)
    )
