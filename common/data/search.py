"""Find the scans and labels in a folder, at any depth."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import InputError
from .formats import FORMATS, extension, header_of, is_dicom, looks_like_a_scan, stem
from .subjects import Entry

CORRECTED = "corrected_masks"  # in an output folder, where `overwrite` moves the user's own work


def search(source: Path, *, skip: Iterable[Path] = ()) -> list[Entry]:
    """The file `source`, or all under that folder, with some left out.

    Those are hidden files, the folders in `skip`, a `labels*` folder beside its `images*`, and our own results.
    """
    if not source.is_dir():
        if not (extension(source := header_of(source)) or is_dicom(source)):
            raise InputError(f"'{source}' is not a {FORMATS} file. Convert it to one of them.")
        return [Entry((), stem(source), [source])]
    found: list[Entry] = []
    seen = {folder.resolve() for folder in skip} - {source.resolve()}

    def closed(error: OSError) -> None:
        path = Path(error.filename)
        found.append(Entry(path.relative_to(source).parts or (path.name,), "", [path], error=_closed(path)))

    for parent, children, names in os.walk(source, onerror=closed, followlinks=True):
        folder = Path(parent)
        seen.add(folder.resolve())  # so that a link back up the tree is not followed for ever
        others = {name.replace("images", "labels", 1) for name in children if name.startswith("images")}
        others |= {CORRECTED} if "summary.csv" in names else set()
        children[:] = sorted(
            c for c in set(children) - others if not c.startswith(".") and (folder / c).resolve() not in seen
        )
        files = [folder / name for name in sorted(names) if not name.startswith(".")]
        found += _entries([file for file in files if not _is_result(file)], folder.relative_to(source).parts)
    return found


def _entries(files: list[Path], folders: tuple[str, ...]) -> Iterator[Entry]:
    """Those among the files of one folder."""
    slices, links = [], []
    for n, file in enumerate(files):
        names, error = (file.name, f"{stem(file)}_{n}"), ""
        if not extension(file):
            if not file.exists():
                links.append(file)
                continue
            if not os.access(file, os.R_OK) or is_dicom(file):
                slices.append(file)
                continue
            if not looks_like_a_scan(file):
                continue
            error = f"'{file}' looks like a scan, and was not read: it is not {FORMATS}. Unpack or convert it."
        yield Entry(folders, stem(file), [file], names, outline=stem(file).lower().endswith(".seg"), error=error)
    if slices or any(map(is_dicom, links)):
        yield from _series(sorted(slices + links), folders)


def _series(files: list[Path], folders: tuple[str, ...]) -> Iterator[Entry]:
    from .dicom.headers import Role
    from .dicom.series import group_series

    own = () if folders else (files[0].parent.resolve().name,)
    for n, series in enumerate(group_series(files)):
        first, names = series.first, (f"series{series.first.number}", f"series{series.first.number}_{n}")
        if series.is_localizer:
            print(f"Left out the localizer that '{first.file}' is part of.")
        elif first.role is Role.SEGMENTATION:
            name = re.sub(r"(?i)(_frame\d+)?\.dcm$", "", first.file.name)
            yield Entry(folders, name, series.files, (), first.cited, first.space, outline=True)
        else:
            yield Entry(folders + own, "", series.files, names, (first.series,), first.space)


def _closed(path: Path) -> str:
    return f"'{path}' may not be opened, so any scan in it was not read. Check its permissions."


def _is_result(path: Path) -> bool:
    subject = path.parent.name
    made = re.match(rf"{re.escape(subject)}_(seg|prob|clone)(_frame\d+)?\.", path.name)
    return bool(made) and path.with_name(f"{subject}_report.json").exists()
