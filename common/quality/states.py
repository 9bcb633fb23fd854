"""Whether each class is in the scan, and whether the scan holds all of it."""

from enum import StrEnum

import numpy as np

from ..data.voxel_set import VoxelSet

CUT = 0.1  # a structure is cut off if a face of the scan holds this share of its largest section


class State(StrEnum):
    PRESENT = "present"
    ABSENT = "absent"
    CUT_OFF = "cut_off"


def cuts(mask: VoxelSet, faces: np.ndarray) -> np.ndarray:
    """Per axis, the mask's larger section on the two `Placement.faces`, as a share of its largest."""
    return np.array(
        [
            max((counts[n] for n in ends if 0 <= n < len(counts)), default=0) / max(counts.max(), 1)
            for counts, ends in zip(mask.sections, faces, strict=True)
        ]
    )


def state_of(mask: VoxelSet, faces: np.ndarray) -> State:
    if not len(mask):
        return State.ABSENT
    return State.CUT_OFF if cuts(mask, faces).max() >= CUT else State.PRESENT
