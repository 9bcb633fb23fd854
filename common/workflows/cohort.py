"""The subjects of an inference run, and a dataset in which one bad scan does not stop the others."""

import json
from pathlib import Path
from typing import Any

from monai.data import Dataset

from ..data.cohorts import find_labels, find_scans, with_labels
from ..data.datalist import read_datalist
from ..data.formats import files_of
from ..data.subjects import Entry, Subject
from ..data.tags_csv import read_tags
from ..errors import InputError
from ..models.segmenter import ModelCard
from ..settings import as_output_dir, as_path


def list_subjects(
    *, dataset_dir: str | None, output_dir: str | None, labels_dir: str | None, tags: str, card: ModelCard
) -> list[Subject]:
    """The scans to segment, with their labels if given. Each has `tags`: `estimated`, `labels`, or ranges as JSON."""
    if dataset_dir is None:
        return []
    source = as_path("dataset_dir", dataset_dir)
    labels = None if labels_dir is None else as_path("labels_dir", labels_dir)
    if source.suffix.lower() == ".json":
        scans = _listed(source)
    else:
        scans = find_scans(source, card.channel_list, skip=[as_output_dir(output_dir), *filter(None, [labels])])
    if labels is None:
        subjects = [scan.as_subject(name) for name, scan in scans.items()]
    else:
        subjects = with_labels(scans, find_labels(labels, scans.values()), labels)

    mode = str(tags).lower()
    if mode == "labels" and labels is None:
        raise InputError("tags is 'labels', but labels_dir is not set. Pass --labels_dir, or --tags estimated.")
    if mode in ("estimated", "labels"):
        return [subject | {"tags": mode} for subject in subjects]
    if not (path := as_path("tags", tags, exists=False)).is_file():
        raise InputError(f"tags must be estimated, labels or a CSV file, but is '{tags}', and there is no such file.")
    ranges = {name: json.dumps(rows) for name, rows in read_tags(path, list(scans), card).items()}
    return [subject | {"tags": ranges.get(subject["subject"], "estimated")} for subject in subjects]


def _listed(source: Path) -> dict[str, Entry]:
    for section in ("test", "testing", "validation", "training"):
        if subjects := read_datalist(source, section):
            return {s["subject"]: Entry((), s["subject"], files_of(s["image"])) for s in subjects}
    raise InputError(f"'{source}' lists no scan under test, validation or training. Add some.")


class CohortDataset(Dataset):
    """Yields a subject that cannot be read as data, with the exception as its `failure`.

    A subject that already has a `status` is passed on unread.
    """

    def _transform(self, index: int) -> Any:
        subject = self.data[index]
        try:
            return subject if "status" in subject else super()._transform(index)
        except Exception as error:
            return subject | {"failure": error}
