"""Find the scans in a folder or datalist, name them, and pair them with their labels.

A subject is a dict of strings: `subject` (its name), `image` and, where there is one, `label` (paths).
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..errors import InputError

Subject = dict[str, str]

_EXTENSION = re.compile(r"\.nii(\.gz)?$", re.IGNORECASE)


def extension(path: Path) -> str:
    """A scan's extension in lower case, such as `.nii.gz`; empty for any other file."""
    match = _EXTENSION.search(path.name)
    return match[0].lower() if match else ""


def subfolder(folder: Path, *names: str) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_dir()), None)


def find_scans(source: Path, *, skip: Iterable[Path] = ()) -> dict[str, Path]:
    """By name, the scan `source` or the scans anywhere under it, less hidden files and what lies in `skip`."""
    if source.is_file():
        if not extension(source):
            raise InputError(f"'{source}' is not a .nii or .nii.gz file. Convert it to NIfTI.")
        return _named([source], source.parent)
    inside = [folder.resolve() for folder in skip if source.resolve() in folder.resolve().parents]
    paths = [
        path
        for path in sorted(source.rglob("*"))
        if extension(path)
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(source).parts)
        and not any(path.parent.resolve().is_relative_to(folder) for folder in inside)
    ]
    if not paths:
        raise InputError(f"'{source}' holds no .nii or .nii.gz file, at any depth. Check the path.")
    return _named(paths, source)


def pair(scans: dict[str, Path], labels: dict[str, Path], labels_dir: Path) -> list[Subject]:
    """Give each scan the label of the same name."""
    if missing := [name for name in scans if name not in labels]:
        raise InputError(
            f"'{labels_dir}' has no label for '{scans[missing[0]]}' ({len(missing)} of {len(scans)} scans have none). "
            "Give each label file its scan's name."
        )
    return [{"subject": name, "image": str(path), "label": str(labels[name])} for name, path in scans.items()]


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
    entries = [{"image": e} if isinstance(e, str) else e for e in read_json(path).get(section) or []]
    files = []
    for entry in entries:
        if not (isinstance(entry, dict) and isinstance(entry.get("image"), str)):
            raise InputError(f"'{path}': each '{section}' entry must give one `image` path, but one is {entry!r}.")
        files.append({key: path.parent / str(entry[key]) for key in ("image", "label") if entry.get(key)})
        for file in files[-1].values():
            if not file.exists():
                raise InputError(f"'{path}' lists '{file}', which does not exist. Paths are relative to the datalist.")
    images = [entry["image"] for entry in files]
    if repeated := [image for image, count in Counter(images).items() if count > 1]:
        raise InputError(f"'{path}' lists '{repeated[0]}' twice under '{section}'. Remove one.")
    names = _distinct([[_stem(i), f"{i.parent.name}_{_stem(i)}", f"{n}_{_stem(i)}"] for n, i in enumerate(images)])
    return [{"subject": name} | {k: str(v) for k, v in entry.items()} for name, entry in zip(names, files, strict=True)]


def _stem(path: Path) -> str:
    return _EXTENSION.sub("", path.name)


def _named(paths: list[Path], root: Path) -> dict[str, Path]:
    options = []
    for n, path in enumerate(paths):
        folders = path.relative_to(root).parts[:-1]
        options.append(["_".join([*folders, end]) for end in (_stem(path), path.name, f"{_stem(path)}_{n}")])
    return dict(zip(_distinct(options), paths, strict=True))


def _distinct(options: list[list[str]]) -> list[str]:
    """For each scan, its first name that no other scan has, on file systems that ignore case too."""
    options = [[unicodedata.normalize("NFC", name) for name in names] for names in options]
    uses = Counter(name for names in options for name in {name.casefold() for name in names})
    return [next((name for name in names if uses[name.casefold()] == 1), names[-1]) for names in options]
