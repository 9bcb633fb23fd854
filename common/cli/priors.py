"""`tta-bundles priors`: measure a model's classes in a folder of labelled scans."""

import json
from dataclasses import asdict
from typing import Any

import torch

from ..data.formats import location
from ..data.labels import class_boxes, holding, read_classes
from ..errors import InputError
from ..files import atomic
from ..models.bundle.config import find_config
from ..models.loading import load_network
from ..settings import as_path
from ..shape import widened
from ..training.examples import read_example
from ..training.split import split_subjects
from ..training.survey import Extent, Labelled, surveyed


def priors(
    source_bundle: str | None = None,
    dataset_dir: str | None = None,
    output: str = "priors.json",
    label_codes: dict[str, Any] | None = None,
    *,
    checkpoint: str | None = None,
    orientation: str | None = None,
    source_overrides: dict[str, Any] | None = None,
) -> None:
    """Write the sizes, shapes and places of a model's classes, for `--priors`. The file holds no image data.

    Args:
        source_bundle: the model: an nnU-Net folder, a model.pt, or a third party's bundle, whose config is run.
        dataset_dir: a folder with images/ and labels/, or a datalist, from any site.
        output: a new JSON file.
        label_codes: by class name, its code or codes in these labels, where they are not the bundle's.
        checkpoint: in place of the first argument, a model that may not run code.
        orientation: of an nnU-Net, as in inference.
        source_overrides: of a bundle, as in inference.
    """
    if (path := as_path("output", output, exists=False)).exists():
        raise InputError(f"'{path}' exists. Remove it, or choose another --output.")
    if checkpoint is None and not find_config(as_path("source_bundle", source_bundle)):
        checkpoint, source_bundle = source_bundle, None
    card = load_network(checkpoint, source_bundle, label_codes, source_overrides, orientation=orientation).card
    folder = as_path("dataset_dir", dataset_dir)
    subjects = split_subjects(dataset_dir=folder, validation_fraction=0, allow_empty_labels=True, card=card).training
    labels = []
    for subject in subjects:
        scan, target = read_example(subject)
        _, placement = card.prepare(torch.from_numpy(scan.voxels), scan.affine, location(subject["image"]))
        indices = read_classes(subject, target, card)[subject.get("frame", 0)]
        unlabelled = indices == len(card.values) if indices.max() == len(card.values) else None
        extents = {}
        for k, box in class_boxes(indices, card).items():
            box = widened(box, 1, indices.shape)
            mask, hidden = holding(indices[box], card.parts(k)), None if unlabelled is None else unlabelled[box]
            extents[card.codes[k]] = Extent.measure(mask, scan.affine, hidden, [span.start for span in box])
        labels.append(Labelled(extents, placement.slicing, unlabelled is None))
    measured = {}
    for fields in map(asdict, surveyed(card.structures, labels)):
        if fields["area_mm2"]:
            measured[fields["name"]] = {key: fields[key] for key in fields if key not in ("code", "name", "holds")}
    if not measured:
        raise InputError(f"no slice of a label in '{folder}' shows a class's whole outline. Add some that do.")
    with atomic(path) as partial:
        partial.write_text(json.dumps(measured, indent=1))
    print(f"Wrote {path}: {len(measured)} of {len(card.structures)} classes, from {len(subjects)} subjects")
