"""A cohort's subjects, and their names.

A subject is a dict of plain data: its name as `subject` and its files as `image`. It may have the files of a `label`,
the value that marks its unlabelled voxels as `ignore`, and `notes` for its report. One that cannot be read has
`status: failed` and the `error`.
"""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Subject = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    """A scan or a label that a search found.

    Attributes:
        folders: from the top of the search down to it.
        stem: of its file; empty for a DICOM series, which is named by its folder.
        others: what to call it, in place of its stem, if another has the same name.
        series: the DICOM series that it is or, for a DICOM-SEG, outlines.
        space: its DICOM frame of reference.
        outline: whether its format holds only labels.
        error: why it cannot be read.
    """

    folders: tuple[str, ...]
    stem: str
    files: list[Path]
    others: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    space: str = ""
    outline: bool = False
    error: str = ""
    notes: list[str] = field(default_factory=list)

    def name(self, end: str | None = None) -> str:
        return "_".join(filter(None, (*self.folders, self.stem if end is None else end)))

    def as_subject(self, name: str) -> Subject:
        subject: Subject = {"subject": name, "image": [str(file) for file in self.files]}
        subject |= {"notes": self.notes} if self.notes else {}
        return subject | ({"status": "failed", "error": self.error} if self.error else {})


def name_entries(entries: list[Entry]) -> dict[str, Entry]:
    names = distinct([[entry.name(), *map(entry.name, entry.others)] for entry in entries])
    return dict(sorted(zip(names, entries, strict=True), key=lambda item: item[0]))


def distinct(options: list[list[str]]) -> list[str]:
    """For each scan, its first name that no other scan has, on file systems that ignore case too."""
    options = [[unicodedata.normalize("NFC", name) for name in names] for names in options]
    uses = Counter(name for names in options for name in {name.casefold() for name in names})
    return [
        next((name for name in names if uses[name.casefold()] == 1), f"{names[0]}_scan{n}")
        for n, names in enumerate(options)
    ]


def subfolder(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)
