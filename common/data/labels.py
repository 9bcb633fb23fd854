"""Read ground truth onto its scan's grid."""

import functools
import itertools
import reprlib
from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from ..errors import InputError
from ..shape import Box, enclosing
from .classes import Classes
from .volumes import Source, location, read_volume


def read_codes(source: Source, shape: Sequence[int], affine: np.ndarray) -> np.ndarray:
    """A label file's integer values, on the (X, Y, Z) grid of its scan."""
    (voxels, own_affine), path = read_volume(source), location(source)
    if len(voxels) != 1 or not np.isfinite(voxels).all():
        raise InputError(f"'{path}' must hold one finite label per voxel, but has NaN or a fourth axis. Fix the file.")
    codes = np.rint(voxels[0]).astype(np.int32)
    to_label = np.linalg.inv(own_affine) @ affine
    if codes.shape == tuple(shape) and np.allclose(_corners(to_label, shape), _corners(np.eye(4), shape), atol=0.1):
        return codes
    # The two boxes must agree to within a voxel of the coarser grid.
    corners, slack = _corners(to_label, shape), np.maximum(1, np.abs(to_label[:3, :3]).sum(1))
    if np.any(np.abs([corners.min(0) + 0.5, corners.max(0) + 0.5 - codes.shape]) > slack):
        raise InputError(
            f"'{path}' does not cover the same space as its scan: the label is {_grid(codes.shape, own_affine)}, and "
            f"the scan {_grid(shape, affine)}. Check that they are a pair, or resample the label onto the scan."
        )
    return ndimage.affine_transform(codes, to_label, output_shape=tuple(shape), order=0, mode="nearest")


def read_classes(source: Source, shape: Sequence[int], affine: np.ndarray, classes: Classes) -> np.ndarray:
    """A label file as indices into `classes.values`. Unlabelled voxels get the index after the last."""
    codes, known = read_codes(source, shape, affine), [*classes.values, *filter(None, [classes.ignore])]
    if unknown := np.setdiff1d(np.unique_values(codes.ravel("K")), known).tolist():
        raise InputError(
            f"'{location(source)}' has the label value {unknown[0]}, and the model knows only {reprlib.repr(known)}. "
            "Relabel the file, or use the checkpoint for this task (with a source_bundle, set label_codes)."
        )
    return as_indices(codes, known)


def as_indices(codes: np.ndarray, known: Sequence[int]) -> np.ndarray:
    """Each code's first place among the known ones, and 0 for any other."""
    table = np.zeros(max(known) + 2, np.min_scalar_type(len(known)))
    table[list(known)[::-1]] = np.arange(len(known))[::-1]
    return table[codes if codes.min() >= 0 and codes.max() < len(table) else codes.clip(0, len(table) - 1)]


def class_boxes(indices: np.ndarray, classes: Classes) -> dict[int, Box]:
    """The box around each class that a label, as `read_classes` gives it, holds."""
    boxes = ndimage.find_objects(indices, len(classes.values) - 1)
    found = {k: [box for n in classes.parts(k) if (box := boxes[n - 1])] for k in range(1, len(classes.codes))}
    return {k: enclosing(parts) for k, parts in found.items() if parts}


def holding(values: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
    """`np.isin`, without its copy of a large volume into C order."""
    return functools.reduce(np.logical_or, (values == value for value in wanted))


def _corners(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    return apply_affine(affine, list(itertools.product(*((-0.5, size - 0.5) for size in shape))))


def _grid(shape: Sequence[int], affine: np.ndarray) -> str:
    return f"{tuple(shape)} voxels of {voxel_sizes(affine).round(2).tolist()} mm from {affine[:3, 3].round(1).tolist()}"
