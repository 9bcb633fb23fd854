"""The card of a third party's bundle."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...data.labels import as_indices
from ...data.placement import Placement
from ...errors import InputError
from ...shape import whole
from ..prediction import Prediction, activate
from ..restoration import Restoration
from ..segmenter import ModelCard
from ..tiling import Tiling
from .config import Invert
from .grid import Preprocessing
from .postprocessing import Postprocessing

DENSE_VALUES = 2**21  # classes × voxels up to which even the plain steps are left to the bundle's own transforms


@dataclass(frozen=True, kw_only=True)
class BundleCard(ModelCard):
    """What a bundle says of its network.

    Attributes:
        written: the value that its post-processing gives the background and each class.
        outputs: the channels of its network.
        activated: whether the network ends in its own sigmoid or softmax.
    """

    windows: Tiling
    preprocessing: Preprocessing
    postprocessing: Postprocessing
    written: list[int]
    outputs: int
    activated: bool

    @property
    def tiling(self) -> Tiling:
        return self.windows

    def to_grid(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, Placement]:
        return self.preprocessing(voxels, affine)

    def restoration(self, prediction: Prediction, placement: Placement) -> Restoration:
        as_logits = not (self.postprocessing.activates_first or self.activated)
        return Restoration(prediction, placement, as_logits)

    def to_mask(self, prediction: Prediction, placement: Any) -> np.ndarray:
        rounding = None if self.preprocessing.opaque else self.postprocessing.plain_rounding()
        if rounding is None or self.outputs * max(map(math.prod, (placement.shape, placement.grid))) <= DENSE_VALUES:
            result = self._from_logits(prediction, placement)
        elif all(isinstance(step, Invert) for step in self.postprocessing.steps[rounding + 1 :]):
            nearest = self.postprocessing.nearest or self.postprocessing.inversion > rounding
            return super().to_mask(prediction, replace(placement, nearest=(0, 1, 2) if nearest else ()))
        else:
            result = self._from_labels(prediction, placement, rounding)
        if result.shape[1:] != placement.shape:
            raise InputError(f"source_bundle's postprocessing gives {tuple(result.shape)}, not a mask of the scan.")
        codes = np.array(self.codes, np.min_scalar_type(max(self.codes)))
        if len(result) > 1:  # a channel per class
            mask, masks = np.zeros(placement.shape, codes.dtype), result[-len(self.structures) :].numpy() > 0.5
            for k in self.painting_order(prediction):
                mask[masks[k - 1]] = codes[k]
            return mask
        values = result[0].round().int().numpy()
        if unknown := set(np.unique_values(values.ravel("K")).tolist()) - set(self.written):
            raise InputError(
                f"source_bundle's postprocessing gives the value {min(unknown)}, which is none of its classes. It can "
                "be changed with --source_overrides."
            )
        return codes[as_indices(values, self.written)]

    def _from_logits(self, prediction: Prediction, placement: Any) -> Tensor:
        values, post = prediction.logits(whole(prediction.shape)), self.postprocessing
        if self.activated:
            values = activate(values, 0, overlapping=self.overlapping)
        elif self.overlapping:
            values[0] = -values[1:].amax(0)
        values = values[-self.outputs :].movedim(1, 1 + placement.across)
        return post.run(values, placement.recorded, placement.data, placement.invert, post.steps)

    def _from_labels(self, prediction: Prediction, placement: Any, rounding: int) -> Tensor:
        """Without any dense probabilities: restore the label map ourselves, and run the steps after the rounding."""
        post, order, target = self.postprocessing, self.painting_order(prediction), placement
        if post.inversion > rounding:
            target = Placement.unchanged(placement.grid, placement.grid_affine, placement.across)
        elif post.nearest:
            target = replace(placement, nearest=(0, 1, 2))
        labels = torch.from_numpy(self.restoration(prediction, target).mask(range(len(self.codes)), order))[
            None
        ].float()

        def invert(values: Tensor, *, nearest: bool) -> Tensor:
            return placement.to_file(values.round().int())

        return post.run(labels, torch.from_numpy(target.affine), placement.data, invert, post.steps[rounding + 1 :])
