"""The subjects that a folder holds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import InputError
from .channels import join_channels
from .description import channel_names, ignore_value
from .formats import FORMATS, location
from .pairing import pair, separate
from .search import search
from .subjects import Entry, Subject, name_entries, subfolder


def find_scans(source: Path, channels: Sequence[str], *, skip: Iterable[Path] = ()) -> dict[str, Entry]:
    """By name, the scans for a model with these channels."""
    scans, labels = separate(search(source, skip=skip))
    if labels:
        more = f" and {len(labels) - 1} more" * (len(labels) > 1)
        print(f"Not segmented, as labels: '{location(labels[0].files)}'{more}.")
    return name_scans(scans, source, channels)


def name_scans(scans: list[Entry], source: Path, channels: Sequence[str]) -> dict[str, Entry]:
    if not scans:
        raise InputError(f"'{source}' holds no {FORMATS} scan, at any depth. Check the path.")
    return name_entries(join_channels(_without_top(scans), channels, channel_names(source)))


def find_labels(source: Path, scans: Iterable[Entry]) -> list[Entry]:
    """The folder may be the scans' own."""
    taken = {file.resolve() for scan in scans for file in scan.files[:1] + scan.files[-1:]}
    found = search(subfolder(source, "labels", "labelsTr", "labelsTs") or source)
    others, labels = separate(found)
    return [entry for entry in labels + others if entry.files[0].resolve() not in taken] or found


def with_labels(scans: dict[str, Entry], labels: list[Entry], source: Path, *, some: bool = False) -> list[Subject]:
    """`source` is where the labels were found. With `some`, not every scan needs one."""
    alone = source.is_file() and len(scans) == 1
    found = dict.fromkeys(scans, labels[0]) if alone else pair(scans, labels, source, some=some)
    ignored = {"ignore": value} if (value := ignore_value(source)) else {}
    return [
        scan.as_subject(name) | ({"label": list(map(str, found[name].files))} | ignored if name in found else {})
        for name, scan in scans.items()
    ]


def _without_top(entries: list[Entry]) -> list[Entry]:
    """A data set's own folder is no part of its subjects' names."""
    for top in ("images", "imagesTr", "imagesTs"):
        if all(entry.folders[:1] == (top,) and (entry.stem or entry.folders[1:]) for entry in entries):
            return [replace(entry, folders=entry.folders[1:]) for entry in entries]
    return entries
