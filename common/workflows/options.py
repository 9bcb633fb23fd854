"""Note on a scan what was asked for it alone: its tags and, in a MONAI Label request, the profile and the steps.

They are read from the scan's own data, so no request can change the config that others share.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from monai.transforms import MapTransform

from ..data.labels import class_boxes, holding
from ..data.placement import Placement
from ..engine.scan import Request, origin_entry
from ..errors import InputError
from ..models.segmenter import ModelCard
from ..settings import as_count
from .transforms import Data, own_label

FORM = '{"prostate": [[4, 15]]}'


class AttachOptionsd(MapTransform):
    """Reads `profile`, `steps` and `tags`: `estimated`, `labels` for the file under `label`, or ranges by class."""

    def __init__(self, keys: str, card: ModelCard) -> None:
        super().__init__(keys)
        self.card = card

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        entry, source = origin_entry(data[key]), data.get("tags") or "estimated"
        placement, tags = entry["origin"].placement, {}
        if source == "labels":
            if "label" not in data:
                raise InputError("tags is 'labels', but no label came with the scan. Send one, or slice ranges.")
            tags = self._labelled(own_label(data, data[key], self.card), placement)
        elif source != "estimated":
            name = data[key].meta["filename_or_obj"]
            tags = {self.card.index(k): _covered(spans, placement, name) for k, spans in _ranges(source).items()}
            source = "csv" if "subject" in data else "request"
        options = {name: data[name] for name in ("profile", "steps") if data.get(name) not in ("", None)}
        request = Request(options, {k: placement.slices_to_grid(flags) for k, flags in tags.items()}, source)
        entry["origin"] = replace(entry["origin"], request=request)
        return data

    def _labelled(self, indices: np.ndarray, placement: Placement) -> dict[int, np.ndarray]:
        """A slice that is unlabelled throughout holds what the labelled ones on both its sides do."""
        axis = placement.file_axis
        in_plane, count = tuple({0, 1, 2} - {axis}), placement.shape[axis]
        tags = {k: np.zeros(count, bool) for k in range(1, len(self.card.codes))}
        labelled = np.flatnonzero(indices.min(in_plane) < len(self.card.values))
        for k, box in class_boxes(indices, self.card).items():
            tags[k][box[axis]] = holding(indices[box], self.card.parts(k)).any(in_plane)
            tags[k] = np.interp(np.arange(count), labelled, tags[k][labelled]) == 1
        return tags if labelled.size else {}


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


def _covered(spans: list[tuple[int, int]], placement: Placement, name: str) -> np.ndarray:
    present = np.zeros(placement.shape[placement.file_axis], bool)
    for first, last in spans:
        if last >= len(present):
            raise InputError(
                f"the tags name slice {last}, but '{name}' has slices 0 to {len(present) - 1} along its axis "
                f"{placement.file_axis}. Count from 0."
            )
        present[first : last + 1] = True
    return present
