"""One labelled volume to train on: a scan, or one frame of it."""

import numpy as np

from ..data.formats import location
from ..data.io import read_volume
from ..data.label_files import Target, read_segments
from ..data.subjects import Subject
from ..data.volume import Volume
from ..errors import InputError


def labelled_frames(subject: Subject, ignore: int | None) -> tuple[list[Subject], bool]:
    """The subject or, where both its scan and its label have several volumes, each labelled frame of it.

    Also returns whether its label holds any structure.
    """
    subject = subject | ({"ignore": ignore} if ignore else {})
    if frames := read_segments(subject["label"], np.eye(4)):
        filled = [any(segment.parts for segment in segments) for segments in frames]
    else:
        filled = [
            bool(((np.abs(x) > 0.5) & (np.rint(x) != ignore)).any()) for x in read_volume(subject["label"]).voxels
        ]
    if len(filled) > 1 and any(filled):
        scan = read_volume(subject["image"])
        if scan.separable and len(scan.voxels) == len(filled):
            return [subject | {"frame": n, "frames": len(filled)} for n in range(len(filled)) if filled[n]], True
    return [subject], any(filled)


def empty_label(subject: Subject) -> InputError:
    return InputError(
        f"the label '{location(subject['label'])}' is empty, where a structure was expected. Export it again or, if "
        "the scan really holds none, pass --allow_empty_labels true."
    )


def read_example(subject: Subject) -> tuple[Volume, Target]:
    """Its scan, and what its label must fit."""
    scan = read_volume(subject["image"]).frame(subject.get("frame"))
    return scan, Target(scan.shape, scan.affine, scan.oriented, subject.get("frames", 1))
