"""Ground truth, as the classes of a model."""

import functools
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..shape import Box, enclosing
from .classes import Classes
from .formats import location
from .label_files import Target, read_codes
from .voxel_set import VoxelSet


def read_classes(subject: Mapping[Any, Any], scan: Target, classes: Classes, *, numbered: bool = False) -> np.ndarray:
    """A subject's (frames, X, Y, Z) label as indices into `classes.values`.

    Unlabelled voxels get the index after the last: those with the `ignore` value of the subject or else of the model
    and, where the scan has several frames, those that are empty throughout.

    Args:
        numbered: whether the label numbers the classes from 1, as a viewer does, and does not hold their codes.
    """
    classes = classes.numbered() if numbered else replace(classes, ignore=subject.get("ignore", classes.ignore))
    codes, known = read_codes(subject["label"], scan, classes), [*classes.values, *filter(None, [classes.ignore])]
    if unknown := np.setdiff1d(np.unique_values(codes.ravel("K")), known).tolist():
        remedy = "Relabel the file, or use the checkpoint for this task (with a source_bundle, set label_codes)."
        raise InputError(
            f"'{location(subject['label'])}' has the label value {unknown[0]}, and the model knows only "
            f"{reprlib.repr(known)}. {'Under MONAI Label, number the classes from 1.' if numbered else remedy}"
        )
    indices = as_indices(codes, known)
    if classes.ignore in classes.values:
        indices[codes == classes.ignore] = len(classes.values)
    for frame in indices if scan.frames > 1 else ():
        if not frame.any():
            frame[:] = len(classes.values)
    return indices


def as_indices(codes: np.ndarray, known: Sequence[int]) -> np.ndarray:
    """Each code's first place among the known ones, and 0 for any other."""
    table = np.zeros(max(known) + 2, np.min_scalar_type(len(known)))
    table[list(known)[::-1]] = np.arange(len(known))[::-1]
    return table[codes if codes.min() >= 0 and codes.max() < len(table) else codes.clip(0, len(table) - 1)]


def class_boxes(indices: np.ndarray, classes: Classes) -> dict[int, Box]:
    """The box around each class that one frame of a label, as `read_classes` gives it, holds."""
    boxes = ndimage.find_objects(indices, len(classes.values) - 1)
    found = {k: [box for n in classes.parts(k) if (box := boxes[n - 1])] for k in range(1, len(classes.codes))}
    return {k: enclosing(parts) for k, parts in found.items() if parts}


def mean_dice(masks: Mapping[int, VoxelSet], truth: np.ndarray, classes: Classes) -> float:
    """Over the classes that a label of indices, on the masks' grid, holds. Unlabelled voxels are left out."""
    scores = []
    for k, box in class_boxes(truth, classes).items():
        under, parts = truth[masks[k].coordinates()], classes.parts(k)
        sizes = np.count_nonzero(under < len(classes.values)) + np.count_nonzero(holding(truth[box], parts))
        scores.append(2 * np.count_nonzero(holding(under, parts)) / sizes)
    return fmean(scores or [not any(masks.values())])


def holding(values: np.ndarray, wanted: Sequence[int]) -> np.ndarray:
    """`np.isin`, without its copy of a large volume into C order."""
    return functools.reduce(np.logical_or, (values == value for value in wanted))


def millilitres(mask: np.ndarray, affine: np.ndarray, classes: Classes) -> dict[str, float]:
    """By name, each class's volume in an (X, Y, Z) mask of codes."""
    top = max(classes.values) + 1
    counts = np.sum([np.bincount(plane.ravel("K"), minlength=top)[:top] for plane in mask.T], 0)
    return {s.name: float(abs(np.linalg.det(affine)) / 1000 * counts[s.values].sum()) for s in classes.structures}
