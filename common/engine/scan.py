"""One subject, as the engine and the methods see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.utils import TraceKeys
from nibabel.affines import from_matvec, voxel_sizes
from torch import Tensor

from ..data.placement import Placement
from ..errors import InputError
from ..shape import Box


@dataclass(frozen=True)
class Request:
    """What a bundle's host asked for one scan.

    Attributes:
        options: `profile` and `steps`, where they are not the config's.
        tags: by class, whether each slice of the volume holds it.
    """

    options: Mapping[str, Any] = field(default_factory=dict)
    tags: Mapping[int, np.ndarray] = field(default_factory=dict)
    tags_source: str = "estimated"


@dataclass(frozen=True)
class Origin:
    """What preprocessing tells the inferer. It travels in the volume's MONAI history, which collation leaves alone.

    Attributes:
        oriented: false if the file does not say how its axes lie in the patient.
        notes: what its reader had to decide, for the report.
        request: None where the inferer is called from Python, not by a bundle's config.
    """

    placement: Placement
    non_finite_voxels: int | None = None
    oriented: bool = True
    notes: Sequence[str] = ()
    request: Request | None = None


def origin_entry(volume: Tensor) -> dict[str, Any]:
    """The entry of a volume's history that holds its `origin`; empty if there is none."""
    history = volume.applied_operations if isinstance(volume, MetaTensor) else []
    history = history[0] if history and isinstance(history[0], list) else history  # of a batch's one item
    entries = (operation.get(TraceKeys.EXTRA_INFO) or {} for operation in history if isinstance(operation, dict))
    return next((entry for entry in entries if "origin" in entry), {})


@dataclass(frozen=True)
class Scan:
    """`slices` are (N, C, H, W), and must not be changed: they may be the caller's own.

    Attributes:
        frugal: its device is short of memory, so windows pass one at a time, and are summed on the CPU.
    """

    slices: Tensor
    origin: Origin
    frugal: bool = False

    @classmethod
    def of(cls, inputs: Tensor) -> "Scan":
        """From an inferer's input."""
        if inputs.ndim != 5 or len(inputs) != 1:
            raise InputError(f"expected one subject of shape (1, C, H, W, slices), but got {tuple(inputs.shape)}.")
        origin, voxels, affine = origin_entry(inputs).get("origin"), inputs, np.eye(4)
        if isinstance(inputs, MetaTensor):
            voxels, affine = inputs.as_tensor(), inputs.affine.reshape(4, 4).cpu().numpy()
        if origin is None or origin.placement.grid != inputs.shape[2:]:  # or it was cut since
            origin = Origin(
                Placement.unchanged(tuple(inputs.shape[2:]), affine, origin.placement.across if origin else 2)
            )
        slices = voxels[0].detach().movedim(1 + origin.placement.across, 0)
        return cls(slices.to(torch.float32, memory_format=torch.contiguous_format).contiguous(), origin)

    @staticmethod
    def requested(inputs: Tensor) -> bool:
        """Whether an inferer's input came through a bundle's preprocessing."""
        return "origin" in (entry := origin_entry(inputs)) and entry["origin"].request is not None

    @property
    def placement(self) -> Placement:
        return self.origin.placement

    @property
    def shape(self) -> tuple[int, ...]:
        """Slices, rows and columns."""
        return (len(self.slices), *self.slices.shape[2:])

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        """In mm, along `shape`."""
        return tuple(voxel_sizes(self.placement.grid_affine)[self.placement.order].tolist())

    def moved(self, slices: Tensor, matrix: np.ndarray) -> "Scan":
        """Other slices of the same file. `matrix` leads from a slice, a row and a column of these to one of those."""
        old, back = self.placement, [*np.argsort(self.placement.order), 3]
        grid = tuple(np.take((len(slices), *slices.shape[2:]), back[:3]).tolist())
        to_grid = (matrix @ old.to_slices)[back]
        placement = Placement(
            shape=old.shape, affine=old.affine, grid=grid, to_grid=to_grid, across=old.across, kept=old.kept
        )
        return replace(self, slices=slices.contiguous(), origin=replace(self.origin, placement=placement))

    def cropped(self, window: Box) -> "Scan":
        """To some rows and columns."""
        return self.moved(
            self.slices[:, :, window[0], window[1]], from_matvec(np.eye(3), [0, *(-span.start for span in window)])
        )

    def to_volume(self, slices: Tensor) -> Tensor:
        """(N, K, H, W) values, laid out as (K, ...) on the volume's own axes."""
        return slices.movedim(0, 1 + self.placement.across)
