"""Note on a scan what was asked for it alone: its tags and, in a MONAI Label request, the profile and the steps.

They are read from the scan's own data, so no request can change the config that others share.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import MapTransform

from ..errors import InputError
from ..model.card import Classes
from ..settings import as_count
from .labels import read_classes
from .notes import Data, add_notes, get_notes, pick

FORM = '{"prostate": [[4, 15]]}'


class AttachOptionsd(MapTransform):
    """Reads `profile`, `steps` and `tags`: `estimated`, `labels` for the file under `label`, or ranges by class."""

    def __init__(self, keys: str, card: Classes) -> None:
        super().__init__(keys)
        self.card = card

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        volume, source = data[key], data.get("tags") or "estimated"
        add_notes(
            volume, options={name: data[name] for name in ("profile", "steps") if data.get(name) not in ("", None)}
        )
        if source == "estimated":
            return data
        notes = get_notes(volume)
        if source == "labels":
            if "label" not in data:
                raise InputError("tags is 'labels', but no label came with the scan. Send one, or slice ranges.")
            shape, affine = volume.meta["spatial_shape"], volume.meta["original_affine"]
            classes = read_classes(data["label"], shape, affine, self.card.codes)
            in_plane = tuple({0, 1, 2} - {notes["slice_axis"]})
            held = np.array([(classes == k).any(in_plane) for k in range(len(self.card.codes))])
            tags: dict[int, Any] = {k: np.any(held[self.card.parts(k)], axis=0) for k in range(1, len(self.card.codes))}
        else:
            tags = {self.card.index(name): _covered(spans, volume) for name, spans in _ranges(source).items()}
            source = "csv" if "subject" in data else "request"
        given = {k: pick(present, notes["file_slices"]).tolist() for k, present in tags.items()}
        add_notes(volume, tags=given, tags_source=source)
        return data


def _ranges(source: Any) -> dict[str, list[tuple[int, int]]]:
    """From a mapping, or its JSON. A class with one range may leave the outer brackets out."""
    try:
        ranges = source if isinstance(source, Mapping) else json.loads(source)
        spans = {name: np.reshape(value, (-1, 2)).tolist() for name, value in ranges.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"tags must be estimated, or slice ranges such as {FORM}, but is {source!r}.") from None
    return {
        name: [(first := as_count("a first slice", a), as_count("its last slice", b, least=first)) for a, b in pairs]
        for name, pairs in spans.items()
    }


def _covered(spans: list[tuple[int, int]], volume: MetaTensor) -> np.ndarray:
    notes = get_notes(volume)
    present = np.zeros(len(notes["model_slices"]), bool)
    for first, last in spans:
        if last >= len(present):
            raise InputError(
                f"the tags name slice {last}, but '{volume.meta['filename_or_obj']}' has slices 0 to {len(present) - 1}"
                f" along its axis {notes['slice_axis']}. Count from 0."
            )
        present[first : last + 1] = True
    return present
