"""A site's scans, with whatever labels some of them have."""

import os
from pathlib import Path

from ..data.cohorts import find_labels, name_scans, with_labels
from ..data.datalist import read_datalist
from ..data.description import ignore_value
from ..data.formats import files_of, stem
from ..data.io import fingerprint
from ..data.pairing import separate
from ..data.search import search
from ..data.subjects import Entry, Subject, distinct, subfolder
from ..errors import InputError
from ..models.segmenter import ModelCard
from ..reporting.corrections import corrected_mask
from ..reporting.subject_files import SubjectFiles
from ..settings import as_output_dir, as_path


def site_subjects(
    *, dataset_dir: str | None, labels_dir: str | None, output_dir: str | None, card: ModelCard
) -> list[Subject]:
    """Those of a folder or a datalist. A label in `labels_dir` takes the place of one that lies with the scans.

    Args:
        labels_dir: a folder of labels, or an inference run's output folder, in which only corrected masks count.
    """
    if dataset_dir is None:  # MONAI is inspecting the bundle, or MONAI Label brings the subjects
        return []
    source = as_path("dataset_dir", dataset_dir)
    labels = None if labels_dir is None else as_path("labels_dir", labels_dir)
    if source.suffix.lower() == ".json":
        subjects = _listed(source)
        scans = {s["subject"]: Entry((), s["subject"], files_of(s["image"])) for s in subjects}
    else:
        skip = [as_output_dir(output_dir), *filter(None, [labels])]
        entries, own = separate(search(subfolder(source, "images", "imagesTr") or source, skip=skip))
        if masks := subfolder(source, "labels", "labelsTr"):
            entries = [entry for entry in entries if not entry.files[0].is_relative_to(masks)]
            own = find_labels(masks, entries)
        subjects = with_labels(scans := name_scans(entries, source, card.channel_list), own, source, some=True)
    if labels is None:
        return subjects
    if any(labels.glob("*/*_report.json")):
        more = _corrected(subjects, labels, card)
    else:
        more = with_labels(scans, find_labels(labels, scans.values()), labels, some=True)
    if not any("label" in subject for subject in more):
        raise InputError(f"labels_dir '{labels}' holds no label or corrected mask of these scans. Check the path.")
    return [subject | new for subject, new in zip(subjects, more, strict=True)]


def with_studies(labelled: list[Subject]) -> list[Subject]:
    """MONAI Label hands over only its labelled scans. The others are in its folder of studies, if it has a folder."""
    studies, taken = os.environ.get("MONAI_LABEL_STUDIES"), {Path(subject["image"]).resolve() for subject in labelled}
    entries = search(Path(studies)) if studies and Path(studies).is_dir() else []
    files = [e.files[0] for e in entries if e.stem and not (e.folders or e.error or e.files[0].resolve() in taken)]
    return sorted([*labelled, *({"image": str(file)} for file in files)], key=lambda subject: subject["image"])


def name_of(subject: Subject) -> str:
    name = subject.get("subject") or stem(Path(subject["image"]))
    return f"{name}, frame {subject['frame']}" if "frame" in subject else name


def _listed(source: Path) -> list[Subject]:
    subjects = [s for section in ("training", "validation", "test", "testing") for s in read_datalist(source, section)]
    if not subjects:
        raise InputError(f"'{source}' lists no scan under training, validation or test. Add some.")
    names, ignore = distinct([[subject["subject"]] for subject in subjects]), ignore_value(source)
    return [
        s | {"subject": name} | ({"ignore": ignore} if ignore else {}) for name, s in zip(names, subjects, strict=True)
    ]


def _corrected(subjects: list[Subject], folder: Path, card: ModelCard) -> list[Subject]:
    """A result is matched to its scan by the scan's content, whatever either is called now."""
    results = (SubjectFiles(folder, {"subject": path.name}) for path in sorted(folder.iterdir()))
    names = {files.read_report().get("input_sha256"): files.folder.name for files in results}
    found = []
    for subject in subjects:
        name = "error" not in subject and names.get(fingerprint(subject["image"]))
        mask = name and corrected_mask(SubjectFiles(folder, subject | {"subject": name}), card)
        found.append({"label": [str(mask)]} if mask else {})
    return found
