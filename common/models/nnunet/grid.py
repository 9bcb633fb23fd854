"""nnU-Net's preprocessing. It gives what `DefaultPreprocessor` does, an axis at a time and in float32."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from nibabel.affines import voxel_sizes
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from scipy import ndimage
from torch import Tensor

from ...data.geometry import Slicing, slice_axis
from ...data.intensity import finite
from ...data.limits import check_size
from ...data.placement import Placement
from ...data.resampling import resized
from ...errors import InputError
from ...shape import bounding_box, box_shape, whole
from .plans import Plans, library


def layout(affine: np.ndarray, plans: Plans, orientation: str | None) -> Slicing:
    """Reorient, reverse the axes as nnU-Net's readers do, and transpose as its plans say."""
    axes, signs = np.arange(3), np.ones(3, int)
    if orientation:
        places, flips = ornt_transform(io_orientation(affine), axcodes2ornt(orientation)).astype(int).T
        axes, signs = np.argsort(places), flips[np.argsort(places)]
    order = 2 - np.array(plans.manager.transpose_forward)
    return Slicing(tuple(axes[order].tolist()), tuple(signs[order].tolist()))


def preprocess(voxels: Tensor, affine: np.ndarray, plans: Plans, slicing: Slicing) -> tuple[Tensor, Placement]:
    shape, voxels = tuple(voxels.shape[1:]), finite(voxels)
    x, y, z = kept = bounding_box(np.asarray(voxels.numpy().any(0)))
    volume = slicing.apply(voxels[:, x, y, z]).clone(memory_format=torch.contiguous_format)
    _normalize(volume.numpy(), plans)

    spacing = voxel_sizes(affine).round(12)[list(slicing.axes)].tolist()
    target = [*spacing[: 3 - len(plans.configuration.spacing)], *plans.configuration.spacing]
    default = library("nnunetv2.preprocessing.resampling.default_resampling")
    grid = tuple(np.maximum(default.compute_new_shape(volume.shape[1:], spacing, target), 1).tolist())
    _check(grid, np.multiply(volume.shape[1:], spacing), plans)

    there, back = plans.resampling("data"), plans.resampling("probabilities")
    cropped = tuple(volume.shape[1:])
    volume = _resample(volume, grid, there, _coarse_axis(there, spacing, target))
    coarse = _coarse_axis(back, target, spacing)
    nearest = tuple(axis for axis in range(3) if not back["order_z" if axis == coarse else "order"])

    matrix = slicing.matrix(box_shape(kept))
    matrix[:3, 3] -= matrix[:3, :3] @ [span.start for span in kept]
    return volume, Placement(
        shape=shape,
        affine=affine,
        grid=grid,
        to_grid=resized(whole(cropped), grid) @ matrix,
        across=0 if len(plans.configuration.patch_size) == 2 else slicing.axes.index(slice_axis(affine, shape)),
        kept=kept,
        nearest=nearest,
    )


def _check(grid: tuple[int, ...], extent: np.ndarray, plans: Plans) -> None:
    size = " × ".join(f"{mm:.4g}" for mm in extent)
    try:
        check_size(grid)
        fits = sorted(grid)[1] >= 4
    except InputError:
        fits = False
    if not fits:
        raise InputError(
            f"its header makes it {size} mm, which is {' × '.join(map(str, grid))} voxels at the model's spacing of "
            f"{plans.configuration.spacing} mm. Check the voxel size and its unit."
        )


def _normalize(volume: np.ndarray, plans: Plans) -> None:
    schemes = vars(library("nnunetv2.preprocessing.normalization.default_normalization_schemes"))
    masked, statistics = plans.entries["use_mask_for_norm"], plans.manager.foreground_intensity_properties_per_channel
    inside = ndimage.binary_fill_holes(volume.any(0)).astype(np.int8) - 1 if any(masked) else None
    for c, name in enumerate(plans.entries["normalization_schemes"]):
        volume[c] = schemes[name](masked[c], statistics[str(c)]).run(volume[c], inside)


def _coarse_axis(settings: dict[str, Any], old: Sequence[float], new: Sequence[float]) -> int | None:
    """The axis that is resampled apart from the others, if one is."""
    default = library("nnunetv2.preprocessing.resampling.default_resampling")
    threshold = settings.get("separate_z_anisotropy_threshold", default.ANISO_THRESHOLD)
    apart, axis = default.determine_do_sep_z_and_axis(settings["force_separate_z"], old, new, threshold)
    return int(axis) if apart else None


def _resample(volume: Tensor, grid: tuple[int, ...], settings: dict[str, Any], coarse: int | None) -> Tensor:
    """A spline may overshoot, and is held to the range of each channel, or of each of its slices."""
    if volume.shape[1:] == grid:
        return volume
    together = [axis for axis in range(3) if axis != coarse]
    low, high = (bound([1 + axis for axis in together], keepdim=True) for bound in (volume.amin, volume.amax))
    for axis in sorted(together, key=lambda axis: grid[axis] / volume.shape[1 + axis]):
        volume = _stretch(volume, axis, grid[axis], settings["order"])
    volume = volume.clamp_(low, high)
    return volume if coarse is None else _stretch(volume, coarse, grid[coarse], settings["order_z"])


def _stretch(volume: Tensor, axis: int, size: int, order: int) -> Tensor:
    """Interpolation is linear in the values, so along one axis it is a product with what it makes of the identity."""
    if (old := volume.shape[1 + axis]) == size:
        return volume
    positions = (old / size * (np.arange(size) + 0.5) - 0.5)[None]
    columns = [ndimage.map_coordinates(unit, positions, order=order, mode="nearest") for unit in np.eye(old)]
    matrix = torch.from_numpy(np.where(np.abs(columns) < 1e-12, 0, columns)).float()  # subnormal numbers are slow
    return (volume.movedim(1 + axis, 3) @ matrix).movedim(3, 1 + axis)
