"""The card of a model that we trained."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from monai.data.utils import compute_importance_map
from nibabel.affines import voxel_sizes
from torch import Tensor, nn

from ...data.classes import Structure
from ...data.geometry import Slicing
from ...data.limits import check_size
from ...data.placement import Placement
from ...errors import InputError
from ...shape import whole
from ..priors import Prior, check_areas
from ..stored import StoredCard
from ..tiling import Tiling
from .grid import Grid
from .intensity import Window, normalize
from .networks import build_network

MAX_TILT = 60  # degrees between a scan's slices and the training slices, above which the report warns
SLICE_PIXELS = (8, 2048)  # least and most pixels across a slice at the model's spacing


@dataclass(frozen=True, kw_only=True)
class Card(StoredCard):
    """What it takes to rebuild a network and to show it a scan the way it saw its training scans.

    Attributes:
        network: a name in `networks.NETWORKS`.
        network_args: its keyword arguments.
        frame: unit vectors in RAS space along a training slice's rows, its columns and its normal.
        spacing: in-plane pixel size in mm.
        grid: size of a training slice. Smaller slices are padded to it; larger ones are never cropped.
        divisor: the network needs slice sizes that are multiples of this.
        window: the CT rule, or None to standardize each scan by itself.
        shading: whether standardizing starts by dividing slow shading out.
        context: mm to the slices before and after that a 2D segmenter sees beside each channel; 0 for none.
        depth: the slices in the window of a 3D network; 0 for a 2D one.
        thickness: mm between those. A 2D network takes slices as they are.
    """

    network: str
    network_args: dict[str, Any]
    frame: list[list[float]]
    spacing: float
    grid: list[int]
    divisor: int
    window: Window | None
    shading: bool = True
    context: float = 0.0
    depth: int = 0
    thickness: float | None = None

    standardized: ClassVar[bool] = True
    takes_bfloat16: ClassVar[bool] = True

    @property
    def inputs(self) -> int:
        """Channels of the segmenter's input."""
        return self.channels * (3 if self.context else 1)

    @property
    def tiling(self) -> Tiling:
        if not self.depth:
            return Tiling((0, 0), context=self.context, crop=tuple(self.grid))
        weights = partial(compute_importance_map, mode="gaussian", sigma_scale=(1e3, 1e3, 0.25))
        return Tiling(
            (0, 0, self.depth), weights=weights, padding=("replicate", None), batch=2, crop=(*self.grid, self.depth)
        )

    def find_grid(self, affine: np.ndarray, shape: tuple[int, ...]) -> Grid:
        slicing = Slicing.find(affine, shape, np.array(self.frame))
        native = tuple(shape[axis] for axis in slicing.axes)
        extent = native * voxel_sizes(affine)[list(slicing.axes)]
        plane = [round(mm / self.spacing) for mm in extent[:2]]
        if min(plane) < SLICE_PIXELS[0] or max(plane) > SLICE_PIXELS[1]:
            low, high = (self.spacing * pixels for pixels in SLICE_PIXELS)
            raise InputError(
                f"its header makes a slice {extent[0]:.4g} × {extent[1]:.4g} mm, and the model takes {low:.4g} to "
                f"{high:.4g} mm. Check the voxel size and its unit."
            )
        slices = max(1, round(extent[2] / self.thickness)) if self.thickness else native[2]
        padded = [
            max(n, math.ceil(size / self.divisor) * self.divisor) for size, n in zip(plane, self.grid, strict=True)
        ]
        check_size((*padded, slices))
        return Grid(slicing, native, (*plane, slices), (*padded, slices))

    def to_grid(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, Placement]:
        grid = self.find_grid(affine, shape := tuple(voxels.shape[1:]))
        width = max(self.grid) if self.shading else None
        volume, warnings = normalize(grid.slicing.apply(voxels), grid, self.window, width)
        tilt = np.degrees(np.arccos(min(1, abs(grid.slicing.frame(affine)[2] @ self.frame[2]))))
        if tilt > MAX_TILT:
            warnings.append(f"The slices are at {tilt:.0f}° to those that the model was trained on.")
        return volume, Placement(
            shape=shape,
            affine=affine,
            grid=grid.padded,
            to_grid=grid.matrix(shape),
            across=2,
            kept=whole(shape),
            warnings=warnings,
        )

    def check_priors(self, priors: Mapping[int, Prior]) -> None:
        check_areas(priors, pixel=self.spacing**2, whole=math.prod(self.grid) * self.spacing**2, overlapping=False)

    def build(self) -> nn.Module:
        sizes = {"channels": self.inputs, "classes": len(self.codes), "dims": len(self.tiling.size)}
        return build_network(self.network, self.network_args, **sizes)

    def describe_input(self) -> dict[str, Any]:
        modality = "CT" if self.window else "MR"
        text = f"{modality} {'volume' if self.depth else 'slice'} at {self.spacing:.3g} mm, normalized"
        return {
            "modality": modality,
            "spatial_shape": [f"{self.divisor}*n"] * len(self.tiling.size),
            "channel_def": {str(n): name or text for n, name in enumerate(self.channel_list)},
        }

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        fields = dict(data)
        fields["structures"] = [Structure(**structure) for structure in data["structures"]]
        fields["window"] = data["window"] and Window(**data["window"])
        return cls(**fields)
