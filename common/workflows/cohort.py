"""The subjects of an inference run, and a dataset in which one bad scan does not stop the others."""

import json
from pathlib import Path
from typing import Any

from monai.data import Dataset

from ..data.classes import Classes
from ..data.subjects import Files, Subject, find_scans, pair, read_datalist, subfolder
from ..data.tags_csv import read_tags
from ..errors import InputError, describe
from ..settings import as_output_dir, as_path


def list_subjects(
    *, dataset_dir: str | None, output_dir: str | None, labels_dir: str | None, tags: str, card: Classes
) -> list[Subject]:
    """The scans to segment, with their labels if given. Each has `tags`: `estimated`, `labels`, or ranges as JSON."""
    if dataset_dir is None:
        return []
    source = as_path("dataset_dir", dataset_dir)
    labels = None if labels_dir is None else as_path("labels_dir", labels_dir)
    scans = _scans(source, skip=[as_output_dir(output_dir), *filter(None, [labels])])
    subjects: list[Subject]
    if labels is None:
        subjects = [{"subject": name, "image": files} for name, files in scans.items()]
    elif labels.is_file() and len(scans) == 1:
        subjects = pair(scans, {name: [str(labels)] for name in scans}, labels)
    else:
        subjects = pair(scans, find_scans(subfolder(labels, "labels", "labelsTr") or labels), labels)

    mode = str(tags).lower()
    if mode == "labels" and labels is None:
        raise InputError("tags is 'labels', but labels_dir is not set. Pass --labels_dir, or --tags estimated.")
    if mode in ("estimated", "labels"):
        return [subject | {"tags": mode} for subject in subjects]
    if not (path := as_path("tags", tags, exists=False)).is_file():
        raise InputError(f"tags must be estimated, labels or a CSV file, but is {tags!r}, and there is no such file.")
    ranges = {name: json.dumps(rows) for name, rows in read_tags(path, list(scans), card).items()}
    return [subject | {"tags": ranges.get(subject["subject"], "estimated")} for subject in subjects]


def _scans(source: Path, skip: list[Path]) -> dict[str, Files]:
    if source.suffix.lower() != ".json":
        scans = find_scans(source, skip=skip)
        for folder in ("images", "imagesTr", "imagesTs"):  # a data set's own folder is no part of its subjects' names
            if all(Path(files[0]).is_relative_to(source / folder) for files in scans.values()):
                return {name.removeprefix(f"{folder}_"): files for name, files in scans.items()}
        return scans
    for section in ("test", "testing", "validation", "training"):
        if subjects := read_datalist(source, section):
            return {subject["subject"]: subject["image"] for subject in subjects}
    raise InputError(f"'{source}' lists no scan under test, validation or training. Add some.")


class CohortDataset(Dataset):
    """Yields a subject that cannot be read as data, with `status: failed` and the `error`.

    A subject that already has a `status` is passed on unread.
    """

    def _transform(self, index: int) -> Any:
        subject = self.data[index]
        try:
            return subject if "status" in subject else super()._transform(index)
        except Exception as error:
            return subject | {"status": "failed", "error": describe(error)}
