"""`tta-bundles priors`: measure a model's classes in a folder of labelled scans."""

import json
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from ..data.labels import class_boxes, holding, read_classes
from ..data.volumes import location, read_volume
from ..errors import InputError
from ..files import atomic
from ..models.bundle.config import find_config
from ..models.loading import load_network
from ..settings import as_path
from ..training.split import split_subjects
from ..training.survey import Extent, with_shape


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
    """Write the sizes and shapes of a model's classes, for `--priors`. The file holds no image data.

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
    subjects = split_subjects(dataset_dir=str(folder), validation_fraction=0, allow_empty_labels=True).training
    extents, partial_labels = defaultdict(list), 0
    for subject in subjects:
        voxels, affine = read_volume(subject["image"])
        _, placement = card.prepare(torch.from_numpy(voxels), affine, location(subject["image"]))
        indices = read_classes(subject["label"], placement.shape, affine, card)
        if indices.max() == len(card.values):  # a structure's size is unknown where part of the scan is unlabelled
            partial_labels += 1
            continue
        axes = np.roll(np.abs(placement.to_slices[:3, :3]).argmax(1), -1).tolist()
        for k, box in class_boxes(indices, card).items():
            extents[k].append((Extent.measure(holding(indices[box], card.parts(k)), affine), axes))
    if not (count := len(subjects) - partial_labels):
        raise InputError(
            f"every label in '{folder}' has unlabelled voxels, so no size can be measured. Add whole ones."
        )
    measured = {}
    for k, found in sorted(extents.items()):
        fields = asdict(with_shape(card.structures[k - 1], found, count))
        measured[fields["name"]] = {key: fields[key] for key in fields if key not in ("code", "name", "holds")}
    with atomic(path) as partial:
        partial.write_text(json.dumps(measured, indent=1))
    left_out = f" ({partial_labels} that are partly unlabelled were left out)" * bool(partial_labels)
    print(f"Wrote {path}: {len(measured)} of {len(card.structures)} classes, from {count} subjects{left_out}")
