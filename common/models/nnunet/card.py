"""The card of an nnU-Net: its plans and what else its folder says, as plain data."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import torch
from nibabel.orientations import aff2axcodes, io_orientation
from torch import Tensor, nn

from ...data.classes import Structure
from ...data.geometry import THICK, Slicing, acquired_axis
from ...data.labels import holding
from ...data.placement import Placement
from ...shape import bounding_box, main_components
from ..prediction import Prediction
from ..stored import StoredCard
from ..tiling import Tiling
from .grid import layout, preprocess
from .plans import Plans, library

BATCH_VOXELS = 2**21  # one window of 128³, whose pass through a network of the usual size takes 2 GB


class Folds(nn.ModuleDict):
    """The mean of its networks' logits."""

    def forward(self, windows: Tensor) -> Tensor:
        return torch.stack([network(windows) for network in self.values()]).mean(0)


@dataclass(frozen=True, kw_only=True)
class NnUNetCard(StoredCard):
    """`plans` and `dataset` are nnU-Net's files of those names.

    Attributes:
        folds: the names of their folders.
        trained_mirrors: the network's axes that its trainer allows to be flipped.
        mirroring: whether prediction uses them.
        orientation: the axis codes of its training files, if the user gave them.
        largest_components: its post-processing: sets of codes, of each of which one connected piece is kept.
    """

    plans: dict[str, Any]
    dataset: dict[str, Any]
    configuration: str
    folds: list[str]
    trained_mirrors: list[int]
    mirroring: bool = True
    orientation: str | None = None
    largest_components: list[list[int]]

    interpolates_logits: ClassVar[bool] = True
    packages: ClassVar[tuple[str, ...]] = ("nnunetv2",)

    @cached_property
    def planned(self) -> Plans:
        return Plans(self.plans, self.dataset, self.configuration)

    @property
    def tiling(self) -> Tiling:
        windows = library("nnunetv2.inference.sliding_window_prediction")
        patch = tuple(self.planned.configuration.patch_size)
        return Tiling(
            size=patch,
            starts=lambda shape, size: windows.compute_steps_for_sliding_window(shape, size, 0.5),
            weights=lambda size: windows.compute_gaussian(size, value_scaling_factor=10, device=torch.device("cpu")),
            batch=min(max(BATCH_VOXELS // math.prod(patch), 1), 4),
            mirrors=tuple(self.trained_mirrors) if self.mirroring else (),
        )

    def to_grid(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, Placement]:
        orientation = self.planned.reoriented or self.orientation
        slicing = layout(affine, self.planned, orientation)
        volume, placement = preprocess(voxels, affine, self.planned, slicing)
        if not orientation and self._layout_matters(affine, placement.shape, slicing):
            warning = (
                f"This scan is stored as {''.join(aff2axcodes(affine))}, and the model does not record how its "
                "training files were. If they differ, the mask can be wrong, or have left and right swapped. Pass "
                "their axis codes as --orientation."
            )
            placement = replace(placement, warnings=[warning])
        return volume, placement

    def _layout_matters(self, affine: np.ndarray, shape: tuple[int, ...], slicing: Slicing) -> bool:
        """Flips matter unless it was trained on them all, and the order of axes if that is unusual or visibly other."""
        trained = np.array(self.plans["original_median_spacing_after_transp"])
        thick = acquired_axis(affine, shape)
        other_plane = thick is not None and trained[slicing.axes.index(thick)] * THICK <= trained.max()
        unusual = io_orientation(affine)[:, 0].tolist() != [0, 1, 2]
        return len(self.trained_mirrors) < len(self.tiling.size) or other_plane or unusual

    def to_mask(self, prediction: Prediction, placement: Placement) -> np.ndarray:
        mask = super().to_mask(prediction, placement)
        for codes in self.largest_components:
            if (held := holding(mask, codes)).any():
                held = held[box := bounding_box(held)]
                mask[box][held & ~main_components(held, 1, corners=True)] = 0
        return mask

    def painting_order(self, prediction: Prediction) -> list[int]:
        return list(prediction.regions)

    def build(self) -> nn.Module:
        return Folds({fold: self.planned.build() for fold in self.folds})

    def describe_input(self) -> dict[str, Any]:
        names = {str(key): str(name) for key, name in self.planned.channel_names.items()}
        return {"modality": ", ".join(names.values()), "spatial_shape": list(self.tiling.size), "channel_def": names}

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "nnunet"} | asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {key: value for key, value in data.items() if key != "kind"}
        fields["structures"] = [Structure(**structure) for structure in data["structures"]]
        return cls(**fields)
