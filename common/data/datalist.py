"""Read a Decathlon datalist."""

from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import InputError
from .description import read_json
from .formats import files_of, header_of, location, stem
from .search import search
from .subjects import Subject, distinct


def read_datalist(path: Path, section: str) -> list[Subject]:
    """One section, whose paths are relative to the file; empty if it has no such section."""
    entries = read_json(path).get(section) or []
    if not isinstance(entries, list):
        raise InputError(f"'{path}': '{section}' must be a list of entries, but is {entries!r}. Fix the file.")
    subjects, options = [], []
    for n, entry in enumerate(entries):
        given = entry if isinstance(entry, dict) else {"image": entry}
        subjects.append({key: _listed(given, key, path) for key in {"image"} | ({"label"} & given.keys())})
        image = location(subjects[-1]["image"])
        options.append([stem(image), f"{image.parent.name}_{stem(image)}", f"{n}_{stem(image)}"])
    for files, count in Counter(tuple(subject["image"]) for subject in subjects).items():
        if count > 1:
            raise InputError(f"'{path}' lists '{location(files)}' twice under '{section}'. Remove one.")
    return [{"subject": name} | subject for name, subject in zip(distinct(options), subjects, strict=True)]


def _listed(entry: dict[str, Any], key: str, datalist: Path) -> list[str]:
    """The files that a value names: a scan, a folder with one DICOM series, or one scan per channel."""
    names: list[Any] = value if isinstance(value := entry.get(key), list) else [value]
    if not (names and all(name and isinstance(name, str) for name in names)):
        raise InputError(f"'{datalist}': an image or label must be a path or a list of paths, but one is {value!r}.")
    files = files_of([header_of(datalist.parent / name.replace("\\", "/")) for name in names])
    for file in files:
        if not file.exists():
            raise InputError(f"'{datalist}' lists '{file}', which does not exist. Paths are relative to the datalist.")
    if files[0].is_dir():
        found = search(files[0])
        found = [entry for entry in found if entry.outline == (key == "label")] or found
        if len(found) != 1 or len(files) > 1:
            raise InputError(f"'{datalist}' lists the folder '{files[0]}', which is not one series. List one an entry.")
        files = found[0].files
    return [str(file) for file in files]
