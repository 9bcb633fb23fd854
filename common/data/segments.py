"""Labels that come as named segments, each on a grid of its own: 3D Slicer's, and DICOM-SEG."""

import contextlib
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage

from ..errors import InputError
from ..shape import bounding_box, box_shape, whole
from .classes import Classes, listed
from .resampling import between, reach
from .volume import Volume

Part = tuple[np.ndarray, np.ndarray]  # a mask, and its affine
OUTSIDE = 0.1  # the share of a segment that may lie beyond its scan


@dataclass(frozen=True)
class Segment:
    """`name` is free text from a header, and must reach no message. `value` is the file's own number for it."""

    name: str
    value: int
    parts: list[Part]

    @property
    def size(self) -> int:
        return sum(int(np.count_nonzero(mask)) for mask, _ in self.parts)


def cut_out(mask: np.ndarray, affine: np.ndarray) -> list[Part]:
    """Its occupied box, if it has one."""
    if not mask.any():
        return []
    box = bounding_box(mask)
    return [(mask[box], affine @ from_matvec(np.eye(3), [span.start for span in box]))]


def slicer_segments(volume: Volume, fields: list[dict[str, str]]) -> list[Segment]:
    """Before Slicer 4.11, each segment had a layer of its own, and no value."""
    segments = []
    for n, entry in enumerate(fields):
        layer = np.rint(volume.voxels[int(entry.get("Layer", n if len(volume.voxels) > 1 else 0))])
        value = int(entry.get("LabelValue", n + 1))
        mask = layer == value if "LabelValue" in entry or len(fields) > len(volume.voxels) else layer > 0
        segments.append(Segment(entry.get("Name", ""), value, cut_out(mask, volume.affine)))
    return segments


def segment_codes(segments: list[Segment], classes: Classes | None) -> list[int]:
    """By name, if any is a class's. Else the file's own values or, where its layers repeat those, 1 to K."""
    named: dict[int, int] = {}
    for n, segment in enumerate(segments if classes else []):
        with contextlib.suppress(InputError):
            named[n] = classes.codes[classes.index(segment.name)]  # type: ignore[union-attr]
    if not named:
        values = [segment.value for segment in segments]
        return values if len(set(values)) == len(values) else list(range(1, len(values) + 1))
    assert classes is not None
    for n, segment in enumerate(segments):
        if n not in named and segment.parts:
            if not (classes.ignore and segment.name.strip().lower() == "ignore"):
                raise InputError(
                    f"has a segment, number {n + 1}, whose name is none of the classes, while others have such names. "
                    f"Remove it, or name it as one of {listed(classes.structures)}."
                )
            named[n] = classes.ignore
    return [named.get(n, 0) for n in range(len(segments))]


def paint(segments: list[Segment], classes: Classes | None, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Their codes on a scan's grid. Where they overlap, the smaller lies on top."""
    result, holds = (
        np.zeros(shape, np.int32, "F"),
        {s.code: len(s.holds) for s in classes.structures} if classes else {},
    )
    coded = zip(segment_codes(segments, classes), segments, strict=True)
    for code, segment in sorted(coded, key=lambda entry: (-holds.get(entry[0], 0), -entry[1].size)):
        outside = 0.0
        for mask, own in segment.parts:
            to_scan = np.linalg.inv(affine) @ own
            centres = apply_affine(to_scan, np.argwhere(mask)[:: 1 + mask.size // 10_000])
            outside += np.count_nonzero(mask) * ((centres < -1) | (centres > shape)).any(1).mean()
            box = reach(to_scan, whole(mask.shape), shape, margin=0.5)
            matrix = between(np.linalg.inv(to_scan), box, whole(mask.shape))
            result[box][ndimage.affine_transform(mask, matrix, 0, box_shape(box), order=0, mode="grid-constant")] = code
        if outside > OUTSIDE * segment.size:
            raise InputError("does not cover the same space as its scan: it outlines what lies beyond. Check the pair.")
    return result
