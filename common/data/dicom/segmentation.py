"""Read a DICOM-SEG: binary, fractional or a label map."""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec

from ...errors import InputError
from ..limits import check_size
from ..segments import Segment, cut_out
from ..volume import LPS_TO_RAS
from .headers import Instance, Role, open_file, read_instance
from .pixels import decode
from .stack import plane_axes


def segmentations(files: list[Path]) -> list[Instance]:
    """In the order of their instance numbers. Empty if the files are anything else."""
    if read_instance(files[0]).role is not Role.SEGMENTATION:
        return []
    return sorted(map(read_instance, files), key=lambda instance: instance.frames[0].stored)


def read_segments(instance: Instance, grid: np.ndarray) -> list[Segment]:
    """`grid` is the scan's affine. Empty frames are left out of such a file, so it need not tell a frame's depth."""
    frames = instance.frames
    check_size((*frames[0].shape, instance.count))
    if any((len(f.position), len(f.cosines), len(f.spacing)) != (3, 6, 2) for f in frames):
        raise InputError("does not say where each of its frames lies. Export it again.")
    planes, axes = decode(data := open_file(instance.file, pixels=True), instance.file), plane_axes(frames[0])
    gaps = np.diff(np.sort([frame.position @ axes[:, 2] for frame in frames]))
    stated = [abs(mm) for mm in frames[0].interval if mm] or [np.abs(axes[:, 2] @ (LPS_TO_RAS @ grid)[:3, :3]).max()]
    steps = axes * [*frames[0].spacing, min([*stated, *gaps[gaps > 0.1]])]

    segments = {
        int(item.SegmentNumber): Segment(str(item.get("SegmentLabel", "")), int(item.SegmentNumber), [])
        for item in data.SegmentSequence
    }
    half = data.MaximumFractionalValue / 2 if data.SegmentationType == "FRACTIONAL" else 0
    for frame, plane in zip(frames, planes, strict=True):
        affine = LPS_TO_RAS @ from_matvec(steps, np.array(frame.position))
        if data.SegmentationType == "LABELMAP":
            for number in filter(None, np.unique(plane).tolist()):
                segments[number].parts.extend(cut_out((plane == number).T[..., None], affine))
        else:
            segments[int(frame.segment[0])].parts.extend(cut_out((plane > half).T[..., None], affine))
    return [segment for number, segment in segments.items() if number]
