"""The labelled subjects of a training run, and what is known of their classes and channels."""

import random
from dataclasses import dataclass, field
from pathlib import Path

from ..data.channels import stored_channels
from ..data.cohorts import find_labels, name_scans, with_labels
from ..data.datalist import read_datalist
from ..data.description import channel_names, ignore_value, label_names
from ..data.formats import location
from ..data.pairing import separate
from ..data.search import search
from ..data.subjects import Subject, subfolder
from ..errors import InputError
from ..models.segmenter import ModelCard
from ..settings import as_count, as_flag, as_number, as_path
from .examples import empty_label, labelled_frames


@dataclass(frozen=True)
class Split:
    """A subject whose scan has several frames is listed once for each labelled `frame`.

    Attributes:
        names: by label code; empty when nothing names them.
        ignore: the label value of voxels that nobody has looked at.
        channels: their names, where known.
    """

    training: list[Subject]
    validation: list[Subject]
    names: dict[int, str]
    ignore: int | None = None
    channels: list[str] = field(default_factory=list)


def split_subjects(
    *,
    dataset_dir: str | Path | None,
    validation_fraction: float = 0.1,
    allow_empty_labels: bool = False,
    seed: int = 0,
    card: ModelCard | None = None,
) -> Split:
    """Read a folder of images and labels, or a datalist, and hold some subjects out unless the datalist does.

    Args:
        card: of the model, if there is one already.
    """
    if dataset_dir is None:  # MONAI is inspecting the bundle, or MONAI Label brings the subjects
        return Split([], [], {})
    source = as_path("dataset_dir", dataset_dir)
    fraction = as_number("validation_fraction", validation_fraction, most=0.5)
    if source.is_dir():
        (subjects, channels), validation = from_folder(source, card), list[Subject]()
    else:
        (subjects, validation), channels = _from_datalist(source), channel_names(source)
    if not validation:
        count = max(1, round(fraction * len(subjects))) if fraction and len(subjects) >= 5 else 0
        validation = random.Random(as_count("seed", seed)).sample(subjects, count)
    ignore, allowed = ignore_value(source), as_flag("allow_empty_labels", allow_empty_labels)
    examples = [labelled_frames(subject, ignore) for subject in subjects if subject not in validation]
    held_out = [labelled_frames(subject, ignore) for subject in validation]
    if allowed and not any(filled for _, filled in examples):
        raise InputError(f"every training label in '{source}' is empty. Export them again, with their values.")
    if not allowed and (empty := next((frames[0] for frames, filled in examples + held_out if not filled), None)):
        raise empty_label(empty)
    training, validation = ([frame for frames, _ in part for frame in frames] for part in (examples, held_out))
    names = {} if card else {code: name for code, name in label_names(source).items() if code != ignore}
    return Split(training, validation, names, ignore, channels)


def from_folder(source: Path, card: ModelCard | None = None) -> tuple[list[Subject], list[str]]:
    """Its subjects and their channels. Labels are in a folder of their own or, as BraTS's are, beside their scans."""
    images, masks = subfolder(source, "images", "imagesTr"), subfolder(source, "labels", "labelsTr")
    entries, labels = separate(search(images or source)) if images or not masks else ([], [])
    if not (entries or images) or not (masks or labels):
        found = ", ".join(sorted(path.name for path in source.iterdir())[:5]) or "nothing"
        raise InputError(
            f"dataset_dir '{source}' must hold images/ and labels/ (or imagesTr/ and labelsTr/), or each scan's label "
            f"beside it as NAME_seg, but holds {found}. Pass the folder that has both."
        )
    labels = find_labels(masks, entries) if masks else labels
    labelled = {label.name() for label in labels}
    channels = card.channel_list if card else stored_channels(entries, channel_names(source), labelled)
    subjects = with_labels(name_scans(entries, images or source, channels), labels, masks or source)
    for subject in (subject for subject in subjects if "error" in subject):
        raise InputError(subject["error"])
    used = {subject["label"][0] for subject in subjects}
    for label in (label for label in labels if str(label.files[0]) not in used):
        raise InputError(
            f"'{images or source}' has no scan for the label '{location(label.files)}'. Add it, or remove the label."
        )
    return subjects, channels if any(channels) else channel_names(source)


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
