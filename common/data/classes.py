"""The classes of a segmentation task: their names, their codes in label files, and what is known of their shapes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..errors import InputError
from ..settings import suggest

LISTED = 20  # classes that a message names at most


@dataclass(frozen=True)
class Structure:
    """A foreground class, and its shape in labelled scans, as far as that is known.

    Attributes:
        code: its value in label files and masks.
        area_mm2: mean area on the slices that contain it: the class-ratio prior.
        log_size_mean: mean over subjects of `shape.log_size`, or of its first entry alone.
        log_size_std: its standard deviation.
        one_piece: whether it is a single connected component; None if that is unknown.
        always: whether every labelled scan held it.
        sketches: its shape in some of the labelled scans, along slices, rows and columns, as `sketches.pack` gives it.
        place: its centroid among those of the other classes, in mm along the same axes.
        place_std: the mm by which it strays from there.
        holds: the other codes that belong to it, where classes overlap.
    """

    code: int
    name: str
    area_mm2: float | None = None
    log_size_mean: list[float] | None = None
    log_size_std: list[float] | None = None
    one_piece: bool | None = None
    always: bool = False
    holds: list[int] = field(default_factory=list)
    sketches: list[str] = field(default_factory=list, repr=False)
    place: list[float] | None = None
    place_std: float = 0.0

    @property
    def values(self) -> list[int]:
        return [self.code, *self.holds]


@dataclass(frozen=True, kw_only=True)
class Classes:
    """Class k is `structures[k - 1]`, and class 0 the background.

    Attributes:
        overlapping: whether each class has a sigmoid of its own, so that one may lie inside another.
        ignore: the value that marks voxels as unlabelled, if there is one.
    """

    structures: list[Structure]
    overlapping: bool = False
    ignore: int | None = None

    @property
    def codes(self) -> list[int]:
        """The label code of each class."""
        return [0, *(structure.code for structure in self.structures)]

    @property
    def values(self) -> list[int]:
        """`codes`, then the other values of which a class is made. Labels are read as indices into these."""
        return [*self.codes, *sorted({value for s in self.structures for value in s.holds} - set(self.codes))]

    def parts(self, k: int) -> list[int]:
        """The indices into `values` that make up class k."""
        return [n for n, value in enumerate(self.values) if value in self.structures[k - 1].values]

    def index(self, name_or_code: object) -> int:
        return class_index(self.structures, name_or_code)

    def numbered(self) -> "Classes":
        """The same classes with the codes 1 to K."""
        structures = [replace(structure, code=k, holds=[]) for k, structure in enumerate(self.structures, 1)]
        return Classes(structures=structures)


def class_index(structures: Sequence[Structure], name_or_code: object) -> int:
    """The number of a foreground class, given its name in any letter case or its code."""
    wanted = plain(name_or_code)
    for k, structure in enumerate(structures, 1):
        if wanted in (plain(structure.name), str(structure.code), f"{structure.code}.0"):
            return k
    hint = suggest(wanted, (s.name for s in structures))
    raise InputError(f"the model has no class '{name_or_code}'; its classes are {listed(structures)}.{hint}")


def listed(structures: Sequence[Structure]) -> str:
    return ", ".join(f"{s.name} ({s.code})" for s in structures[:LISTED]) + " and more" * (len(structures) > LISTED)


def plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").lower().split())
