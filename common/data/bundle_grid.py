"""Take a scan through a third party's own preprocessing, and a prediction back."""

import numpy as np
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform, MapTransform, NormalizeIntensityd

from ..errors import InputError, describe
from ..model.third_party import BundleCard
from .geometry import acquired_axis, directions
from .notes import Data, add_notes, note_slices


class ToBundleGridd(MapTransform, InvertibleTransform):
    """The bundle's transforms, which keep the axis order that they choose. The inverse undoes the spatial ones."""

    def __init__(self, keys: str, card: BundleCard) -> None:
        super().__init__(keys)
        self.card = card
        for transform in card.preprocessing.transforms:  # some also name a label
            if isinstance(transform, MapTransform):
                transform.allow_missing_keys = True

    def __call__(self, data: Data) -> Data:
        (key,) = self.keys
        scan, voxels = data[key], data[key].as_tensor()
        name, finite = scan.meta["filename_or_obj"], voxels.isfinite()
        low = float(voxels.where(finite, np.inf).min())
        voxels = voxels.nan_to_num(low, low, low)
        if not voxels.max() > low:
            raise InputError(f"'{name}': all its voxels have the same value, so there is nothing to segment.")
        inputs = MetaTensor(voxels, meta=scan.meta | {"original_channel_dim": 0})
        try:
            volume = self.card.preprocessing({self.card.key: inputs})[self.card.key]
        except RuntimeError as error:
            raise InputError(f"'{name}' fails in source_bundle's preprocessing: {describe(error)}") from None
        if not isinstance(volume, MetaTensor) or volume.ndim != 4:
            raise InputError("source_bundle's preprocessing must keep a scan a 3D MetaTensor, so as to invert it.")

        affine = scan.affine.numpy()
        cosines = np.abs(directions(affine) @ directions(volume.affine.numpy()).T)  # file axes by the volume's
        if (across := self.card.across) is not None:
            file_axis = int(cosines[:, across].argmax())
        else:
            acquired = acquired_axis(affine, tuple(scan.shape[1:]))
            file_axis = int(np.abs(directions(affine)[:, 2]).argmax()) if acquired is None else acquired
            across = int(cosines[file_axis].argmax())
        note_slices(volume, scan, across=across, file_axis=file_axis)
        add_notes(volume, non_finite_voxels=finite.numel() - int(finite.count_nonzero()))
        return {**data, key: volume}

    def inverse(self, data: Data) -> Data:
        (key,) = self.keys
        shape, affine = (data[key].meta[name] for name in ("spatial_shape", "original_affine"))
        probs = data[key]  # the inverse of NormalizeIntensity would rescale them
        probs.applied_operations = [op for op in probs.applied_operations if op["class"] != "NormalizeIntensity"]
        for transform in reversed(self.card.preprocessing.transforms):
            if isinstance(transform, InvertibleTransform) and not isinstance(transform, NormalizeIntensityd):
                probs = transform.inverse({self.card.key: probs})[self.card.key]
        if list(probs.shape[1:]) != [int(size) for size in shape] or not np.allclose(probs.affine, affine, atol=0.01):
            raise InputError("source_bundle's preprocessing changes the grid in a way that MONAI cannot invert.")
        voxels = probs.as_tensor()  # what was cropped away comes back as zeros, and is background
        voxels[0] = 1 - (voxels[1:].amax(0) if self.card.overlapping else voxels[1:].sum(0))
        return {**data, key: probs}
