"""Find the scans in a folder or datalist, name them, and pair them with their labels.

A subject is a dict of plain data: its name as `subject`, its files as `image` and, where it has one, its `label`.
"""

import json
import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from .volumes import FORMATS, extension, files_of, location

Subject = dict[str, Any]
Files = list[str]
Found = tuple[list[str], Files]  # names to give a scan, best first, and its files


def subfolder(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def find_scans(source: Path, *, skip: Iterable[Path] = ()) -> dict[str, Files]:
    """By name, the scan `source` or the scans and series anywhere under it, with some left out.

    Those are hidden files, the folders in `skip`, a `labels*` folder beside its `images*`, and our own results.
    """
    if source.is_file():
        if not (extension(source) or _is_dicom(source)):
            raise InputError(f"'{source}' is not a {FORMATS} file. Convert it to one of them.")
        return {unicodedata.normalize("NFC", _stem(source)): [str(source)]}
    found: list[Found] = []
    seen = {folder.resolve() for folder in skip} - {source.resolve()}
    for parent, children, names in os.walk(source, onerror=_raise, followlinks=True):
        folder = Path(parent)
        seen.add(folder.resolve())  # so that a link back up the tree is not followed for ever
        masks = {name.replace("images", "labels", 1) for name in children if name.startswith("images")}
        children[:] = sorted(
            c for c in set(children) - masks if not c.startswith(".") and (folder / c).resolve() not in seen
        )
        found += _scans_in([folder / name for name in sorted(names) if not name.startswith(".")], source)
    if not found:
        raise InputError(f"'{source}' holds no {FORMATS} scan, at any depth. Check the path.")
    return dict(sorted(zip(_distinct([names for names, _ in found]), (files for _, files in found), strict=True)))


def pair(scans: dict[str, Files], labels: dict[str, Files], labels_dir: Path) -> list[Subject]:
    """Give each scan the label of the same name, in whatever format."""
    if missing := [name for name in scans if name not in labels]:
        raise InputError(
            f"'{labels_dir}' has no label for '{location(scans[missing[0]])}' ({len(missing)} of {len(scans)} scans "
            f"have none). Add one named like '{missing[0]}.nii.gz'."
        )
    return [{"subject": name, "image": files, "label": labels[name]} for name, files in scans.items()]


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"'{path}' is not valid JSON ({error}). Fix the file.") from error
    if not isinstance(content, dict):
        raise InputError(f"'{path}' must hold a JSON object, but holds a {type(content).__name__}. Fix the file.")
    return content


def read_datalist(path: Path, section: str) -> list[Subject]:
    """One section of a Decathlon datalist, whose paths are relative to it; empty if it has no such section."""
    entries = read_json(path).get(section) or []
    if not isinstance(entries, list):
        raise InputError(f"'{path}': '{section}' must be a list of entries, but is {entries!r}. Fix the file.")
    subjects, options = [], []
    for n, entry in enumerate(entries):
        given = entry if isinstance(entry, dict) else {"image": entry}
        subjects.append({key: _listed(given.get(key), path) for key in {"image"} | ({"label"} & given.keys())})
        image = location(subjects[-1]["image"])
        options.append([_stem(image), f"{image.parent.name}_{_stem(image)}", f"{n}_{_stem(image)}"])
    for files, count in Counter(tuple(subject["image"]) for subject in subjects).items():
        if count > 1:
            raise InputError(f"'{path}' lists '{location(files)}' twice under '{section}'. Remove one.")
    return [{"subject": name} | subject for name, subject in zip(_distinct(options), subjects, strict=True)]


def _listed(value: object, datalist: Path) -> Files:
    """The files that a datalist's value names: a scan, a folder with one DICOM series, or one scan per channel."""
    names: list[Any] = value if isinstance(value, list) else [value]
    if not (names and all(name and isinstance(name, str) for name in names)):
        raise InputError(f"'{datalist}': an image or label must be a path or a list of paths, but one is {value!r}.")
    files = files_of([datalist.parent / name.replace("\\", "/") for name in names])
    for file in files:
        if not file.exists():
            raise InputError(f"'{datalist}' lists '{file}', which does not exist. Paths are relative to the datalist.")
    if files[0].is_dir():
        scans = list(find_scans(files[0]).values())
        if len(scans) > 1 or len(files) > 1:
            raise InputError(f"'{datalist}' lists the folder '{files[0]}' with other scans. List one series an entry.")
        return scans[0]
    return [str(file) for file in files]


def _scans_in(files: list[Path], root: Path) -> Iterator[Found]:
    """The scans among the files of one folder."""
    for n, file in enumerate(files):
        if extension(file) and not _is_result(file):
            folders = file.relative_to(root).parts[:-1]
            yield ["_".join([*folders, end]) for end in (_stem(file), file.name, f"{_stem(file)}_{n}")], [str(file)]
    if slices := [file for file in files if not extension(file) and _is_dicom(file)]:
        from .dicom import group_series

        name = "_".join(slices[0].relative_to(root).parts[:-1]) or root.resolve().name
        for n, (number, members) in enumerate(group_series(slices)):
            yield [name, f"{name}_series{number}", f"{name}_series{number}_{n}"], [str(file) for file in members]


def _is_result(path: Path) -> bool:
    subject = path.parent.name
    return _stem(path).rpartition("_")[0] == subject and path.with_name(f"{subject}_report.json").exists()


def _is_dicom(path: Path) -> bool:
    if path.suffix.lower() in (".dcm", ".ima"):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))]


def _distinct(options: list[list[str]]) -> list[str]:
    """For each scan, its first name that no other scan has, on file systems that ignore case too."""
    options = [[unicodedata.normalize("NFC", name) for name in names] for names in options]
    uses = Counter(name for names in options for name in {name.casefold() for name in names})
    return [
        next((name for name in names if uses[name.casefold()] == 1), f"{names[0]}_scan{n}")
        for n, names in enumerate(options)
    ]


def _raise(error: OSError) -> None:
    raise error
