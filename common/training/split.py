"""The labelled subjects of a training run, and the names of their classes."""

import random
from dataclasses import dataclass
from pathlib import Path

from ..data.subjects import Subject, find_scans, pair, read_datalist, read_json, subfolder
from ..data.volumes import location, read_volume
from ..errors import InputError
from ..settings import as_count, as_flag, as_number, as_path


@dataclass(frozen=True)
class Split:
    """`names` maps label codes to names; it is empty when nothing names them."""

    training: list[Subject]
    validation: list[Subject]
    names: dict[int, str]


def split_subjects(
    *, dataset_dir: str | None, validation_fraction: float = 0.1, allow_empty_labels: bool = False, seed: int = 0
) -> Split:
    """Read a folder of images and labels, or a datalist, and hold some subjects out unless the datalist does."""
    if dataset_dir is None:  # MONAI is inspecting the bundle, or MONAI Label brings the subjects
        return Split([], [], {})
    source = as_path("dataset_dir", dataset_dir)
    fraction = as_number("validation_fraction", validation_fraction, most=0.5)
    subjects, validation = (from_folder(source), []) if source.is_dir() else _from_datalist(source)
    if not validation:
        count = max(1, round(fraction * len(subjects))) if fraction and len(subjects) >= 5 else 0
        validation = random.Random(as_count("seed", seed)).sample(subjects, count)
    split = Split([subject for subject in subjects if subject not in validation], validation, label_names(source))
    if as_flag("allow_empty_labels", allow_empty_labels):
        if all(map(_is_empty, split.training)):
            raise InputError(f"every training label in '{source}' is empty. Export them again, with their values.")
    elif empty := next(filter(_is_empty, split.training + validation), None):
        raise InputError(
            f"the label '{location(empty['label'])}' is empty, where a structure was expected. Export it again or, if "
            "the scan really holds none, pass --allow_empty_labels true."
        )
    return split


def _is_empty(subject: Subject) -> bool:
    return not (abs(read_volume(subject["label"])[0]) > 0.5).any()


def from_folder(source: Path) -> list[Subject]:
    images, labels = subfolder(source, "images", "imagesTr"), subfolder(source, "labels", "labelsTr")
    if images is None or labels is None:
        found = ", ".join(sorted(path.name for path in source.iterdir())[:5]) or "nothing"
        raise InputError(
            f"dataset_dir '{source}' must hold images/ and labels/ (or imagesTr/ and labelsTr/), but holds {found}. "
            "Pass the folder that has both."
        )
    scans, masks = find_scans(images), find_scans(labels)
    subjects = pair(scans, masks, labels)
    for name in sorted(masks.keys() - scans.keys()):
        raise InputError(
            f"'{images}' has no scan for the label '{location(masks[name])}'. Add the scan, or remove the label."
        )
    return subjects


def _from_datalist(source: Path) -> tuple[list[Subject], list[Subject]]:
    training, validation = read_datalist(source, "training"), read_datalist(source, "validation")
    if not training:
        raise InputError(f"'{source}' lists no subject under 'training'. Add entries with an image and a label.")
    for subject in training + validation:
        if "label" not in subject:
            raise InputError(
                f"'{source}' gives no label for '{location(subject['image'])}'. Add one, or remove the entry."
            )
    for image in sorted({tuple(s["image"]) for s in training} & {tuple(s["image"]) for s in validation}):
        raise InputError(f"'{source}' lists '{location(image)}' under both training and validation. Remove one.")
    return training, validation


def label_names(source: Path) -> dict[int, str]:
    """From the datalist itself, or `dataset.json` here or one level up; as code: name, or nnU-Net's name: code."""
    folder = source.resolve() if source.is_dir() else source.resolve().parent
    for path in (source, folder / "dataset.json", folder.parent / "dataset.json"):
        if path.is_file() and (labels := read_json(path).get("labels")):
            try:
                names = {int(a if a.isdigit() else b): (b if a.isdigit() else a).strip() for a, b in labels.items()}
            except (AttributeError, TypeError, ValueError):
                raise InputError(f"'{path}': labels must map each code to a name, but is {labels!r}.") from None
            if len({name.lower() for name in names.values()}) < len(labels):
                raise InputError(f"'{path}': two labels share a name or a code in {labels!r}. Make them distinct.")
            return names
    return {}
