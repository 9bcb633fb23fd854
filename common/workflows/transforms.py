"""The dictionary transforms between a file and the inferer, and back."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys
from torch import Tensor

from ..data.formats import location
from ..data.intensity import sample
from ..data.io import read_volume
from ..data.label_files import Target
from ..data.labels import as_indices, millilitres, read_classes
from ..engine.scan import Origin, origin_entry
from ..methods.results import Result
from ..models.segmenter import ModelCard
from .viewer import from_viewer, with_message

Data = Mapping[Hashable, Any]


class LoadScand(MapTransform):
    """Read the file or files under each key as a float32 (C, X, Y, Z) `MetaTensor`, or just its `frame`."""

    def __call__(self, data: Data) -> Data:
        loaded = dict(data)
        for key in self.key_iterator(loaded):
            scan = read_volume(data[key]).frame(data.get("frame"))
            meta: dict[str, Any] = {"filename_or_obj": str(location(data[key])), "original_affine": scan.affine}
            meta |= {"spatial_shape": scan.shape, "oriented": scan.oriented, "separable": scan.separable}
            meta |= {"notes": "\n".join([*data.get("notes", ()), *scan.notes])}
            loaded[key] = MetaTensor(torch.from_numpy(scan.voxels), torch.from_numpy(scan.affine), meta)
        return loaded


class ToModelGridd(MapTransform, InvertibleTransform):
    """Show a scan to a model as it saw its training scans: laid out, normalized, and at its spacing.

    The inverse interpolates real values, such as probabilities, back onto the scan's grid.

    Args:
        label_key: if given, the path under this key is read as `read_classes` does, onto the same grid. For training.
    """

    def __init__(self, keys: str, card: ModelCard, label_key: str | None = None) -> None:
        super().__init__(keys)
        self.card = card
        self.label_key = label_key

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        scan = data[key]
        voxels, affine = scan.as_tensor(), scan.affine.numpy()
        prepared, placement = self.card.prepare(voxels, affine, scan.meta.get("filename_or_obj"))
        # Stored slice by slice, so that the inferer needs no copy of its own.
        prepared = prepared.movedim(1 + placement.across, 0).contiguous().movedim(0, 1 + placement.across)
        volume = MetaTensor(prepared, meta=dict(scan.meta), applied_operations=list(scan.applied_operations))
        volume.affine = torch.from_numpy(placement.grid_affine)
        lost = voxels.numel() - np.count_nonzero(np.isfinite(voxels.numpy()))
        notes, oriented = scan.meta.get("notes", "").splitlines(), scan.meta.get("oriented", True)
        self.push_transform(volume, extra_info={"origin": Origin(placement, int(lost), oriented, notes)})
        if self.label_key is None:
            return {**data, key: volume} | ({"picture": _picture(voxels[0])} if "subject" in data else {})
        classes = own_label({**data, "label": data[self.label_key]}, volume, self.card).astype(np.int16)
        return {**data, key: volume, self.label_key: placement.labels_to_grid(torch.from_numpy(classes)[None])}

    def inverse(self, data: Data) -> Data:
        (key,) = self.keys
        volume = data[key]
        placement = self.pop_transform(volume, check=False)[TraceKeys.EXTRA_INFO]["origin"].placement
        restored = MetaTensor(placement.to_file(volume.as_tensor())).copy_meta_from(volume)
        restored.affine = torch.from_numpy(placement.affine)
        return {**data, key: restored}


def _picture(channel: Tensor) -> Tensor:
    """For a cohort's page, in half the memory. About its median, 16 bits hold more shades than a screen shows."""
    return (channel - torch.from_numpy(sample(channel.numpy(), 1000)).median().nan_to_num()).bfloat16()


def own_label(data: Data, volume: MetaTensor, card: ModelCard) -> np.ndarray:
    """As `read_classes` gives it, the (X, Y, Z) label of the scan or the frame that `ToModelGridd` made a volume of."""
    origin = origin_entry(volume)["origin"]
    scan = Target(origin.placement.shape, origin.placement.affine, origin.oriented, data.get("frames", 1))
    return read_classes(data, scan, card, numbered=from_viewer(data))[data.get("frame", 0)]


class ToMaskd(MapTransform):
    """Turn the inferer's answer into a (1, X, Y, Z) mask of the model's label codes, on the scan's grid.

    It adds the inferer's typed result as `found`, and the report, with each class's volume, as `result`, which MONAI
    Label sends back. There, the classes are numbered from 1.
    """

    def __init__(self, keys: str, card: ModelCard) -> None:
        super().__init__(keys)
        self.card = card

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        meta = dict(data[key].meta)
        found: Result = meta.pop("result")
        mask, affine = self.card.to_mask(found.prediction, found.placement), found.placement.affine
        report = found.report.to_dict() | {"volumes_ml": millilitres(mask, affine, self.card)}
        if from_viewer(data):
            mask, report = as_indices(mask, self.card.codes), with_message(report)
        answer = MetaTensor(torch.from_numpy(mask[None]), meta=meta | {"affine": torch.from_numpy(affine)})
        return {**data, key: answer, "found": found, "result": report}
