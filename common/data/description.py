"""What a data set's `dataset.json`, or its datalist, says of its labels and channels."""

import json
from pathlib import Path
from typing import Any

from ..errors import InputError


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"'{path}' is not valid JSON ({error}). Fix the file.") from error
    if not isinstance(content, dict):
        raise InputError(f"'{path}' must hold a JSON object, but holds a {type(content).__name__}. Fix the file.")
    return content


def label_names(source: Path) -> dict[int, str]:
    """By code, from `labels` as code: name, or as nnU-Net's name: code. Its `ignore` is among them."""
    path, labels = _entry(source, "labels")
    try:
        names = {int(a if a.isdigit() else b): (b if a.isdigit() else a).strip() for a, b in labels.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"'{path}': labels must map each code to a name, but is {labels!r}.") from None
    if len({name.lower() for name in names.values()}) < len(labels):
        raise InputError(f"'{path}': two labels share a name or a code in {labels!r}. Make them distinct.")
    return names


def ignore_value(source: Path) -> int | None:
    """That of nnU-Net's label for voxels that nobody has looked at."""
    _, labels = _entry(source, "labels")
    for a, b in labels.items() if isinstance(labels, dict) else ():
        for name, code in ((a, str(b)), (str(b), a)):
            if name.strip().lower() == "ignore" and code.isdigit():
                return int(code)
    return None


def channel_names(source: Path) -> list[str]:
    """In order; none if nothing names them."""
    _, names = _entry(source, "channel_names", "modality")
    return [str(names[key]) for key in sorted(names, key=lambda key: key.zfill(9))] if isinstance(names, dict) else []


def _entry(source: Path, *keys: str) -> tuple[Path | None, Any]:
    """From the datalist itself, or the `dataset.json` of this folder or of one of the two above it."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    folders = [folder, *folder.parents][: 3 if folder.name.startswith(("images", "labels")) else 2]
    for path in (source, *(folder / "dataset.json" for folder in folders)):
        if path.suffix.lower() == ".json" and path.is_file():
            content = read_json(path)
            for key in filter(content.get, keys):
                return path, content[key]
    return None, {}
