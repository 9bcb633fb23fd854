"""Sort the DICOM files of a folder into series, and tell the scans from the rest."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from .headers import Frame, Instance, Role, read_instance

FEW = 3  # frames, up to which a stack beside a larger one is taken for its reference pictures
_REFERENCE_TYPES = {"LOCALIZER", "SCOUT", "PROJECTION IMAGE"}


@dataclass(frozen=True)
class Series:
    """`strays` are the folder's damaged files and dangling links. Any of them may belong to this series."""

    instances: list[Instance]
    strays: list[Instance]

    @property
    def files(self) -> list[Path]:
        return [instance.file for instance in (*self.instances, *self.strays)]

    @property
    def first(self) -> Instance:
        return (self.instances or self.strays)[0]

    @cached_property
    def stacks(self) -> list[list[Frame]]:
        """Its frames by size and plane, the most numerous first, without those that call themselves localizers."""
        stacks: list[list[Frame]] = []
        for frame in (frame for instance in self.instances for frame in instance.frames):
            if not _REFERENCE_TYPES.intersection(frame.types):
                if (stack := next((s for s in stacks if _parallel(s[0], frame)), None)) is None:
                    stacks.append(stack := [])
                stack.append(frame)
        return sorted(stacks, key=len, reverse=True)

    @property
    def has_main_stack(self) -> bool:
        sizes = [len(stack) for stack in self.stacks]
        return max(sizes[1:], default=0) <= FEW and sizes[0] > sum(sizes[1:])

    @property
    def is_localizer(self) -> bool:
        """By its own word, or as it is a few slices in each of several planes."""
        if not self.instances or self.first.role is not Role.IMAGE:
            return False
        if self.first.localizer or not self.stacks:
            return True
        normals = np.array(
            [np.cross(s[0].cosines[:3], s[0].cosines[3:]) for s in self.stacks if len(s[0].cosines) == 6]
        )
        crossed = len(normals) > 1 and np.abs(normals @ normals.T).min() < 0.5
        return bool(crossed and not self.has_main_stack and (len(normals) > 2 or len(self.stacks[0]) <= FEW))


def group_series(files: Iterable[Path]) -> list[Series]:
    """The image series and the segmentations among some files. A second copy of a file is left out."""
    groups: dict[tuple, list[Instance]] = defaultdict(list)
    copies: dict[str, list[Path]] = defaultdict(list)
    strays = []
    for instance in map(read_instance, files):
        if instance.role in (Role.DAMAGED, Role.MISSING):
            strays.append(instance)
        elif instance.role is not Role.OTHER and not any(
            filecmp.cmp(instance.file, other, shallow=False) for other in copies[instance.uid][:FEW]
        ):
            groups[instance.number.zfill(12), instance.series, instance.role.value].append(instance)
            copies[instance.uid].append(instance.file)
    found = [Series(groups[key], []) for key in sorted(groups)]
    if strays and all(series.first.role is not Role.IMAGE or series.is_localizer for series in found):
        return [*found, Series([], strays)]
    return [replace(series, strays=strays) if series.first.role is Role.IMAGE else series for series in found]


def _parallel(first: Frame, second: Frame) -> bool:
    a, b = ((*frame.shape, *frame.cosines, *frame.spacing) for frame in (first, second))
    return len(a) == len(b) and all(abs(x - y) <= 2e-3 for x, y in zip(a, b, strict=True))
