"""Read a label file of any format onto its scan's grid."""

from typing import NamedTuple

import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from ..errors import InputError, unquoted
from .classes import Classes
from .formats import Source, extension, files_of, location
from .io import read_volume
from .resampling import corners
from .segments import Segment, paint, slicer_segments
from .text_headers import TextHeader
from .volume import Volume

UNREADABLE = "is not a readable label: it is cut short, or has a malformed header. Export it again."


class Target(NamedTuple):
    """The scan that a label belongs to. `frames` counts its volumes that are segmented one by one."""

    shape: tuple[int, ...]
    affine: np.ndarray
    oriented: bool = True
    frames: int = 1


def read_codes(source: Source, scan: Target, classes: Classes | None = None) -> np.ndarray:
    """A label's (frames, X, Y, Z) integer values. Named segments get the codes of the `classes` of those names."""
    frames = read_segments(source, scan.affine)
    volume = None if frames else read_volume(source)
    with unquoted(location(source), UNREADABLE):
        if frames:
            frames = frames if scan.frames > 1 else [[segment for frame in frames for segment in frame]]
            codes = np.stack([paint(segments, classes, scan.shape, scan.affine) for segments in frames])
        else:
            assert volume is not None
            if not np.isfinite(volume.voxels).all():
                raise InputError("must hold one finite label per voxel, but has NaN. Fix the file.")
            codes = np.rint(volume.voxels).astype(np.int32)
            codes = _onto(codes if scan.frames > 1 else _flatten(codes), volume, scan, may_be_cropped=_is_nrrd(source))
        if len(codes) != scan.frames:
            raise InputError(
                f"has {len(codes)} volume{'s' * (len(codes) > 1)}, and its scan {scan.frames}. Give it one for "
                "each, and leave those empty that are not labelled."
            )
    return codes


def read_segments(source: Source, affine: np.ndarray) -> list[list[Segment]]:
    """Those of each of its files; nothing for a label that is a plain image."""
    files = files_of(source)
    if _is_nrrd(source) and files[0].is_file() and (fields := TextHeader.read(files[0]).segments):
        volume = read_volume(source)
        with unquoted(files[0], UNREADABLE):
            return [slicer_segments(volume, fields)]
    if extension(source) or not files[0].is_file():
        return []
    from .dicom import segmentation

    with unquoted(location(source), UNREADABLE):
        return [segmentation.read_segments(instance, affine) for instance in segmentation.segmentations(files)]


def _is_nrrd(source: Source) -> bool:
    return extension(source) in (".nrrd", ".nhdr")


def _flatten(layers: np.ndarray) -> np.ndarray:
    """One volume of layers that hold different values in different places."""
    if len(layers) == 1:
        return layers
    values = [value for layer in layers for value in np.unique_values(layer.ravel("K")).tolist() if value]
    if len(set(values)) < len(values) or np.count_nonzero(layers, 0).max() > 1:
        raise InputError(
            f"has {len(layers)} volumes along a fourth axis, which overlap or repeat a value, and its scan has one. "
            "Save it with one value for each class."
        )
    return layers.sum(0, keepdims=True, dtype=layers.dtype)


def _onto(codes: np.ndarray, label: Volume, scan: Target, *, may_be_cropped: bool) -> np.ndarray:
    to_label, shape = np.linalg.inv(label.affine) @ scan.affine, scan.shape
    ends = corners(to_label, shape)
    if label.shape == shape and (
        not (label.oriented and scan.oriented) or np.allclose(ends, corners(np.eye(4), shape), atol=0.1)
    ):
        return codes
    # How far the scan reaches past each face of the label. They must agree to within a voxel of the coarser grid.
    beyond = np.array([-0.5 - ends.min(0), ends.max(0) + 0.5 - label.shape])
    same = np.all(np.abs(beyond) <= np.maximum(1, np.abs(to_label[:3, :3]).sum(1)))
    on_lattice = np.allclose(to_label, to_label.round(), atol=0.02) and np.abs(to_label[:3, :3]).round().sum() == 3
    cropped = may_be_cropped and on_lattice and beyond.min() > -0.1  # as 3D Slicer saves it
    if not (same or cropped):
        raise InputError(
            f"does not cover the same space as its scan: the label is {_grid(label.shape, label.affine)}, and the scan "
            f"{_grid(shape, scan.affine)}. Check that they are a pair, or resample the label onto the scan."
        )
    mode = "grid-constant" if cropped else "nearest"
    return np.stack([ndimage.affine_transform(x, to_label, output_shape=shape, order=0, mode=mode) for x in codes])


def _grid(shape: tuple[int, ...], affine: np.ndarray) -> str:
    return f"{tuple(shape)} voxels of {voxel_sizes(affine).round(2).tolist()} mm from {affine[:3, 3].round(1).tolist()}"
