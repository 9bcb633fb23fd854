"""The dictionary transforms between a file and the inferer, and back."""

import json

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform
from monai.utils import TraceKeys

from ..errors import InputError
from ..model.card import Card, Classes
from ..model.third_party import BundleCard
from .bundle_grid import ToBundleGridd
from .geometry import Grid
from .intensity import normalize
from .labels import holding, read_classes
from .notes import Data, add_notes, note_slices
from .volumes import location, read_volume

MAX_TILT = 60  # degrees between a scan's slices and the training slices, above which the report warns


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
        label_key: if given, the path under this key is read as class indices on the same grid, and the distance
            between slices is added as `thickness`. For training.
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
        add_notes(volume, **notes)
        note_slices(volume, scan, across=2, file_axis=grid.slicing.axes[2])
        self.push_transform(volume, extra_info={"grid": grid, "affine": scan.affine})
        result = {**data, key: volume}
        if self.label_key is not None:
            classes = torch.from_numpy(read_classes(data[self.label_key], shape, affine, self.card.codes))
            result[self.label_key] = grid.pad(grid.resample(grid.slicing.apply(classes[None]), labels=True))
            result["thickness"] = float(volume.pixdim[2])
        return result

    def inverse(self, data: Data) -> Data:
        (key,) = self.keys
        volume = data[key]
        info = self.pop_transform(volume, check=False)[TraceKeys.EXTRA_INFO]
        restored = MetaTensor(info["grid"].restore(volume.as_tensor())).copy_meta_from(volume)
        restored.affine = info["affine"]
        return {**data, key: restored}


def to_network_grid(keys: str, card: Card | BundleCard) -> MapTransform:
    """The invertible preprocessing that a card asks for: ours, or that of a third party's bundle."""
    return ToBundleGridd(keys, card) if isinstance(card, BundleCard) else ToModelGridd(keys, card)


class TakeReportd(MapTransform):
    """Take from a prediction's meta, which `Invertd` replaces, the report as `result` and the `clone`, if any."""

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        meta = data[key].meta
        # MONAI Label, unlike an evaluator, leaves the batch axis on what is in the meta.
        clone: Data = {"clone": MetaTensor(meta["clone"].flatten(0, -4))} if "clone" in meta else {}
        return {**data, "result": json.loads(meta["report"]), **clone}


class ToMaskd(MapTransform):
    """Turn probabilities into a (1, X, Y, Z) mask of the model's label codes; keep them as `data["probabilities"]`.

    Where classes overlap, the smaller lies on top. Each class's volume is added to the report.
    """

    def __init__(self, keys: str, card: Classes) -> None:
        super().__init__(keys)
        self.card = card
        self.codes = np.array(card.codes, np.min_scalar_type(max(card.codes)))

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        probs = data[key]
        mask = self.codes_of(probs.as_tensor())
        millilitres = abs(np.linalg.det(probs.affine.numpy())) / 1000
        volumes = {
            s.name: millilitres * np.count_nonzero(holding(mask, [s.code, *s.holds])) for s in self.card.structures
        }
        report: Data = {"result": {**data.get("result", {}), "volumes_ml": volumes}, "probabilities": probs}
        return {**data, **report, key: MetaTensor(torch.from_numpy(mask[None])).copy_meta_from(probs)}

    def codes_of(self, probs: torch.Tensor) -> np.ndarray:
        return (self._painted if self.card.overlapping else self._likeliest)(probs)

    def _likeliest(self, probs: torch.Tensor) -> np.ndarray:
        # In slabs, to bound the memory; `max` is several times faster than `argmax` on the CPU.
        return np.concatenate([self.codes[slab.max(0).indices.cpu().numpy()] for slab in probs.split(32, 3)], 2)

    def _painted(self, probs: torch.Tensor) -> np.ndarray:
        regions, mask = (probs > 0.5).cpu().numpy(), np.zeros(probs.shape[1:], self.codes.dtype)
        for k in sorted(range(1, len(regions)), key=lambda k: (-len(self.card.parts(k)), -regions[k].sum())):
            mask[regions[k]] = self.codes[k]
        return mask
