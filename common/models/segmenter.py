"""The one interface that every method is written against. Only the loaders know where a model came from."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from ..data.channels import describe_channels
from ..data.classes import Classes, Structure
from ..data.placement import Placement
from ..errors import InputError
from .denoiser import Denoiser
from .prediction import Prediction
from .priors import Prior
from .restoration import Restoration
from .tiling import Tiling
from .vae import EdgeVAE

ADDED = ("vae", "finetuned_on", "denoiser", "training")  # what our later training stages add to any card
PARTS = ("vae", "finetuned", "denoiser")  # and to any `Segmenter`


@dataclass(frozen=True, kw_only=True)
class ModelCard(Classes, ABC):
    """Everything about a model but its weights.

    Attributes:
        channels: of a scan; 0 if that is unknown.
        vae: the keyword arguments of its `EdgeVAE`, if it has one.
        finetuned_on: `clones`, `scans` or `blends` of the two, if a second segmenter was fine-tuned on target labels.
        denoiser: the keyword arguments of its `Denoiser`, if it has one.
        training: by stage, how we trained it, for people to read.
    """

    channels: int
    channel_names: list[str] = field(default_factory=list)
    vae: dict[str, Any] | None = None
    finetuned_on: str | None = None
    denoiser: dict[str, Any] | None = None
    training: dict[str, Any] = field(default_factory=dict)

    standardized: ClassVar[bool] = False  # whether its scans reach the network with zero mean and unit variance
    takes_bfloat16: ClassVar[bool] = False  # even for little work; else only float32 gives its makers' very mask
    interpolates_logits: ClassVar[bool] = False

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it never changes, and a bundle's transform may hold anything

    @property
    def channel_list(self) -> list[str]:
        """A name for each channel of a scan, which is empty where the model records none."""
        return self.channel_names if len(self.channel_names) == self.channels > 0 else [""] * max(self.channels, 1)

    def new_vae(self) -> EdgeVAE | None:
        arguments: dict[str, Any] = {"channels": self.channels} | (self.vae or {})
        return EdgeVAE(**arguments) if self.vae else None

    def new_denoiser(self) -> Denoiser | None:
        return Denoiser(len(self.structures), **self.denoiser) if self.denoiser else None

    @property
    @abstractmethod
    def tiling(self) -> Tiling: ...

    @abstractmethod
    def to_grid(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, Placement]:
        """A file's (C, X, Y, Z) voxels as the model saw its training scans. They may hold NaN, and must not change."""

    def prepare(self, voxels: Tensor, affine: np.ndarray, name: object) -> tuple[Tensor, Placement]:
        """`to_grid`, with errors that name the scan."""
        try:
            if self.channels and len(voxels) != self.channels:
                colour = len(voxels) in (3, 4) and self.channels == 1
                raise InputError(
                    f"it has {len(voxels)} channel{'s' * (len(voxels) > 1)}{', as colour would' * colour}, and "
                    f"the model takes {describe_channels(self.channel_list)}. Save just those along its fourth axis, "
                    "or as a file each, named like case_0000 and case_0001."
                )
            return self.to_grid(voxels, affine)
        except InputError as error:
            raise InputError(f"'{name}': {error}") from None

    def to_mask(self, prediction: Prediction, placement: Placement) -> np.ndarray:
        """The (X, Y, Z) label codes on the file's grid, after the model's own post-processing."""
        return self.restoration(prediction, placement).mask(self.codes, self.painting_order(prediction))

    def restoration(self, prediction: Prediction, placement: Placement) -> Restoration:
        return Restoration(prediction, placement, self.interpolates_logits)

    def painting_order(self, prediction: Prediction) -> list[int]:
        """Where classes overlap, the smaller lies on top."""
        masks = prediction.masks
        return sorted(masks, key=lambda k: (-len(self.structures[k - 1].holds), -len(masks[k])))

    def check_priors(self, priors: Mapping[int, Prior]) -> None:
        """Refuse priors that no scan could fit, if the model can tell."""

    def named(self, count: int) -> list[Structure]:
        """The structures of a network that predicts this many."""
        if count != len(self.structures):
            raise InputError(
                f"the network predicts {count} classes, and its model declares {len(self.structures)}. For a "
                "source_bundle, check `channel_def` in its metadata, and the activation in its postprocessing."
            )
        return self.structures


class Segmenter(nn.Module):
    """A segmentation network with its card. It maps a batch of windows to logits.

    Later training stages add its `PARTS` beside `segmenter`, which only adaptation to a site changes.
    """

    def __init__(self, card: ModelCard, segmenter: nn.Module) -> None:
        super().__init__()
        self.path: str | None = None  # that it was loaded from
        self.sha256: str | None = None  # of all that decides its masks
        self.assemble(card, segmenter)

    def assemble(self, card: ModelCard, segmenter: nn.Module) -> None:
        self.card, self.segmenter = card, segmenter
        self.vae = card.new_vae()
        self.finetuned = copy.deepcopy(segmenter) if card.finetuned_on else None
        self.denoiser = card.new_denoiser()

    def forward(self, windows: Tensor) -> Tensor:
        return self.segmenter(windows)

    def members(self, *, finetuned: bool = False) -> list[nn.Module]:
        """The networks whose logits are averaged."""
        network = self.finetuned if finetuned else self.segmenter
        assert network is not None
        return [network]

    def option(self) -> str:
        """The setting that names such a model."""
        return "checkpoint"

    def check_destination(self, folder: Path, *, retrained: bool = False) -> None:
        """Refuse a folder in which `save` would replace anything but an earlier result of ours."""

    def save(self, folder: Path, *, retrained: bool = False) -> Path:
        """Write it in the form that it came in, and return what to name it by.

        Args:
            retrained: whether `segmenter` has changed since it was loaded.
        """
        raise InputError("a network that was wrapped in Python has no file of its own. Save it with torch.")
