"""The dictionary transforms between a file and the inferer, and back.

What the inferer or the report must know about a scan travels in its `meta["notes"]` as a JSON string, the one form
that survives MONAI's collation and MONAI Label's lack of it.
"""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from ..errors import InputError
from ..model.card import Card
from .geometry import Grid
from .intensity import normalize
from .labels import read_classes
from .volumes import location, read_volume

Data = Mapping[Hashable, Any]

MAX_TILT = 60  # degrees between a scan's slices and the training slices, above which the report warns


def get_notes(tensor: torch.Tensor) -> dict[str, Any]:
    notes = getattr(tensor, "meta", {}).get("notes", "{}")
    return json.loads(notes if isinstance(notes, str) else notes[0])


def add_notes(tensor: MetaTensor, **notes: Any) -> None:
    tensor.meta["notes"] = json.dumps(get_notes(tensor) | notes)


class LoadScand(MapTransform):
    """Read the file or files under each key as a float32 (C, X, Y, Z) `MetaTensor`."""

    def __call__(self, data: Data) -> Data:
        loaded = dict(data)
        for key in self.key_iterator(loaded):
            voxels, affine = read_volume(data[key])
            meta = {
                "filename_or_obj": str(location(data[key])),
                "original_affine": affine,
                "spatial_shape": voxels.shape[1:],
            }
            loaded[key] = MetaTensor(torch.from_numpy(voxels), torch.from_numpy(affine), meta)
        return loaded


class ToModelGridd(MapTransform, InvertibleTransform):
    """Show a scan to a model as it saw its training scans: (C, rows, columns, slices), normalized, at its spacing.

    The inverse interpolates real values, such as probabilities, back onto the scan's grid.

    Args:
        label_key: if given, the path under this key is read as class indices on the same grid. For training.
    """

    def __init__(self, keys: str, card: Card, label_key: str | None = None) -> None:
        super().__init__(keys)
        self.card = card
        self.label_key = label_key

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        scan = data[key]
        shape, affine = tuple(scan.shape[1:]), scan.affine.numpy()
        try:
            if len(scan) != self.card.channels:
                raise InputError(
                    f"it has {len(scan)} volumes along its fourth axis, and the model takes {self.card.channels}. "
                    "Save the ones to segment as a scan of their own."
                )
            grid = Grid.find(affine, shape, self.card)
            voxels, notes = normalize(grid.slicing.apply(scan.as_tensor()), grid, self.card)
        except InputError as error:
            raise InputError(f"'{scan.meta.get('filename_or_obj')}': {error}") from None

        tilt = np.degrees(np.arccos(min(1, abs(grid.slicing.frame(affine)[2] @ self.card.frame[2]))))
        if tilt > MAX_TILT:
            notes["warnings"].append(f"The slices are at {tilt:.0f}° to those that the model was trained on.")
        volume = MetaTensor(voxels, meta=dict(scan.meta), applied_operations=list(scan.applied_operations))
        volume.affine = torch.from_numpy(grid.affine(affine))
        add_notes(volume, slice_axis=grid.slicing.axes[2], reversed=grid.slicing.signs[2] < 0, **notes)
        self.push_transform(volume, extra_info={"grid": grid, "affine": scan.affine})
        result = {**data, key: volume}
        if self.label_key is not None:
            classes = torch.from_numpy(read_classes(data[self.label_key], shape, affine, self.card.codes))
            result[self.label_key] = grid.pad(grid.resample(grid.slicing.apply(classes[None]), labels=True))
        return result

    def inverse(self, data: Data) -> Data:
        (key,) = self.keys
        volume = data[key]
        info = self.pop_transform(volume)[TraceKeys.EXTRA_INFO]
        restored = MetaTensor(info["grid"].restore(volume.as_tensor())).copy_meta_from(volume)
        restored.affine = info["affine"]
        return {**data, key: restored}


class AttachTagsd(MapTransform):
    """Note on a scan, once on the model's grid, which of its slices the user says hold which class.

    Reads `data["tags"]`: `estimated` or missing; `labels`, for the file `data["label"]`; or ranges as JSON.
    """

    def __init__(self, keys: str, card: Card) -> None:
        super().__init__(keys)
        self.card = card

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        volume, source = data[key], data.get("tags", "estimated")
        if source == "estimated":
            return data
        notes = get_notes(volume)
        if source == "labels":
            shape, affine = volume.meta["spatial_shape"], volume.meta["original_affine"]
            classes = read_classes(data["label"], shape, affine, self.card.codes)
            in_plane = tuple({0, 1, 2} - {notes["slice_axis"]})
            tags = {k: (classes == k).any(in_plane) for k in range(1, len(self.card.codes))}
        else:
            tags = {self.card.index(name): _covered(spans, volume) for name, spans in json.loads(source).items()}
        step = -1 if notes["reversed"] else 1
        given = {k: present[::step].tolist() for k, present in tags.items()}
        add_notes(volume, tags=given, tags_source="labels" if source == "labels" else "csv")
        return data


def _covered(spans: list[list[int]], volume: MetaTensor) -> np.ndarray:
    present = np.zeros(volume.shape[-1], bool)
    for first, last in spans:
        if last >= len(present):
            raise InputError(
                f"the tags name slice {last}, but '{volume.meta['filename_or_obj']}' has slices 0 to {len(present) - 1}"
                f" along its axis {get_notes(volume)['slice_axis']}. Count from 0."
            )
        present[first : last + 1] = True
    return present


class TakeReportd(MapTransform):
    """Take from a prediction's meta, which `Invertd` replaces, the report as `result` and the `clone`, if any."""

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        meta = data[key].meta
        clone: Data = {"clone": MetaTensor(meta["clone"])} if "clone" in meta else {}
        return {**data, "result": json.loads(meta["report"]), **clone}


class ToMaskd(MapTransform):
    """Turn probabilities into a (1, X, Y, Z) mask of the model's label codes; keep them as `data["probabilities"]`."""

    def __init__(self, keys: str, card: Card) -> None:
        super().__init__(keys)
        self.codes = np.array(card.codes, np.min_scalar_type(max(card.codes)))

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        probs = data[key]
        # In slabs, to bound the memory; `max` is several times faster than `argmax` on the CPU.
        slabs = [self.codes[slab.max(0).indices.cpu().numpy()] for slab in probs.as_tensor().split(32, 3)]
        mask = MetaTensor(torch.from_numpy(np.concatenate(slabs, 2)[None])).copy_meta_from(probs)
        return {**data, key: mask, "probabilities": probs}
