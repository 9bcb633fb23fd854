"""`tta-bundles priors`: measure the classes of a third party's bundle in a folder of labelled scans."""

import json
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from .data.bundle_grid import ToBundleGridd
from .data.geometry import directions
from .data.labels import holding, read_classes
from .data.notes import get_notes
from .data.transforms import LoadScand
from .errors import InputError
from .files import atomic
from .model.source_bundle import load_source_bundle
from .settings import as_path
from .training.split import split_subjects
from .training.survey import Extent, with_shape


def priors(
    source_bundle: str, dataset_dir: str, output: str = "priors.json", label_codes: dict[str, Any] | None = None
) -> None:
    """Write the sizes and shapes of a bundle's classes, for `--priors`. The file holds no image data.

    Args:
        source_bundle: the third party's bundle. Its config is code, and is run.
        dataset_dir: a folder with images/ and labels/, or a datalist, from any site.
        output: a new JSON file.
        label_codes: by class name, its code or codes in these labels, where they are not the bundle's.
    """
    if (path := as_path("output", output, exists=False)).exists():
        raise InputError(f"'{path}' exists. Remove it, or choose another --output.")
    card = load_source_bundle(source_bundle, label_codes).card
    assert card is not None
    split = split_subjects(dataset_dir=str(dataset_dir), validation_fraction=0, allow_empty_labels=True)
    extents = defaultdict(list)
    for subject in split.training:
        scan = LoadScand("image")(subject)["image"]  # type: ignore[arg-type]
        volume, affine = ToBundleGridd("image", card)({"image": scan})["image"], scan.affine.numpy()
        axes = np.abs(directions(volume.affine.numpy()) @ directions(affine).T).argmax(1).tolist()
        axes.append(axes.pop(get_notes(volume)["across"]))
        classes = read_classes(subject["label"], scan.shape[1:], affine, card.codes)
        for k in range(1, len(card.codes)):
            if (mask := holding(classes, card.parts(k))).any():
                extents[k].append((Extent.measure(mask, affine), axes))
    measured = {}
    for k, found in sorted(extents.items()):
        fields = asdict(with_shape(card.structures[k - 1], found))
        measured[fields["name"]] = {key: fields[key] for key in fields if key not in ("code", "name", "holds")}
    with atomic(path) as partial:
        partial.write_text(json.dumps(measured, indent=1))
    print(f"Wrote {path}: {len(measured)} of {len(card.structures)} classes, from {len(split.training)} subjects")
