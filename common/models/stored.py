"""`model.pt`: the flat state dict of a segmenter, with its card as plain data under `_extra_state`."""

import shutil
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import nn

from ..errors import InputError
from ..files import atomic, sha256
from .segmenter import ModelCard, Segmenter
from .weights import save_weights

FORMAT_VERSION = 2
MODEL_FILE = "model.pt"


class StoredCard(ModelCard):
    """A card that is plain data, from which the network can be built without running anybody's code."""

    packages: ClassVar[tuple[str, ...]] = ()  # that it needs beside our own

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_dict(cls, data: dict[str, Any]) -> Self: ...

    @abstractmethod
    def build(self) -> nn.Module: ...

    @abstractmethod
    def describe_input(self) -> dict[str, Any]:
        """Entries for a bundle's `network_data_format`."""


class StoredSegmenter(Segmenter):
    if TYPE_CHECKING:  # TorchScript would try to compile it
        card: StoredCard

    def __init__(self, card: StoredCard) -> None:
        super().__init__(card, card.build())

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Take the shape that the file's card describes, then load all of it, whatever `strict` says.

        MONAI Label loads each new file into a copy of the first, non-strictly, and would serve what did not fit.
        """
        if "_extra_state" not in state_dict:
            raise InputError("these weights have no card, so they are not from one of our train.yaml.")
        if (card := self._card(state_dict["_extra_state"])).to_dict() != self.card.to_dict():
            device = next(self.parameters()).device
            with torch.random.fork_rng(devices=[]):
                self.assemble(card, card.build())
            self.to(device).train(self.training)
        return super().load_state_dict(state_dict, strict=True, assign=assign)

    def get_extra_state(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | self.card.to_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.card = self._card(state)

    def check_destination(self, folder: Path, *, retrained: bool = False) -> None:
        if retrained and Path(str(self.path)).resolve() == (folder / MODEL_FILE).resolve():
            raise InputError(f"output_dir holds the source '{self.path}', which is never changed. Choose another.")

    def save(self, folder: Path, *, retrained: bool = False) -> Path:
        save_weights(self.state_dict(), folder / MODEL_FILE)
        return folder / MODEL_FILE

    def _card(self, state: dict[str, Any]) -> StoredCard:
        return type(self.card).from_dict(current(state))


def keep_previous(folder: Path) -> None:
    """Copy the model that is about to be replaced. MONAI Label would load any other name that ends in .pt."""
    old = folder / MODEL_FILE
    with atomic(old.with_name(f"{MODEL_FILE}.{sha256(old)[:8]}.previous")) as partial:
        shutil.copyfile(old, partial)


def current(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a stored card of any released format, as this one has them."""
    fields = dict(state)
    version = fields.pop("format_version")
    if version == 1:  # it did not record `always`, and expected every class in every scan
        fields["structures"] = [structure | {"always": True} for structure in fields["structures"]]
    elif version != FORMAT_VERSION:
        raise InputError(
            f"it has format {version}, and this release reads up to {FORMAT_VERSION}. Upgrade tta-bundles."
        )
    return fields
