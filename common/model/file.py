"""`model.pt`: the flat state dict of a `Model`, with its card as extra state."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..catalog import DEFAULT_CHECKPOINT, EXPORTED
from ..errors import InputError
from ..files import atomic, sha256
from ..settings import as_path
from .card import Card
from .networks import build_network
from .source_bundle import load_source_bundle
from .third_party import ThirdParty
from .vae import EdgeVAE


class Model(nn.Module):
    """A 2D segmentation network with the card that describes it. Maps (B, C, H, W) slices to logits.

    With a `context`, each channel is three: the slice before, the slice, and the one after. A lone slice stands in for
    its own neighbours.

    Later training stages add `vae` and `finetuned` beside the source `segmenter`, which they never change.
    """

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.path: str | None = None  # of the file that it was loaded from
        self.sha256: str | None = None
        self._build(card)

    def _build(self, card: Card) -> None:
        self.card, self.inputs = card, card.inputs
        self.segmenter = build_network(card.network, card.network_args, channels=card.inputs, classes=len(card.codes))
        self.vae = EdgeVAE(card.channels, **card.vae) if card.vae else None
        self.finetuned = copy.deepcopy(self.segmenter) if card.finetuned_on else None

    def forward(self, slices: Tensor) -> Tensor:
        if slices.shape[1] < self.inputs:
            slices = slices.repeat_interleave(3, 1)
        return self.segmenter(slices)

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Take the shape that the file's card describes, then load all of it, whatever `strict` says.

        MONAI Label loads each new file into a copy of the first, non-strictly, and would serve what did not fit.
        """
        if "_extra_state" not in state_dict:
            raise InputError("these weights have no card, so they are not from one of our train.yaml.")
        if (card := Card.from_dict(state_dict["_extra_state"])).to_dict() != self.card.to_dict():
            device = next(self.parameters()).device
            self._build(card)
            self.to(device).train(self.training)
        return super().load_state_dict(state_dict, strict=True, assign=assign)

    def get_extra_state(self) -> dict[str, Any]:
        return self.card.to_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.card = Card.from_dict(state)


def load_model(checkpoint: str | Path | None = None) -> Model:
    """Rebuild a model, in eval mode on the CPU, from a `model.pt`; by default the exported or the shipped one."""
    if checkpoint is None and EXPORTED and (others := set(EXPORTED.glob("models/*.pt")) - {DEFAULT_CHECKPOINT}):
        raise InputError(f"MONAI Label may load '{min(others)}' in the place of model.pt. Move it out of models/.")
    path = as_path("checkpoint", DEFAULT_CHECKPOINT if checkpoint is None else checkpoint)
    if path.is_dir():
        path = as_path("checkpoint", path / "model.pt")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        model = Model(Card.from_dict(state["_extra_state"]))
        model.load_state_dict(state)
    except InputError as error:
        raise InputError(f"checkpoint '{path}' cannot be used: {error}") from error
    except Exception as error:  # torch raises a different type for each way in which a file can be foreign or damaged
        raise InputError(
            f"checkpoint '{path}' is damaged, or is not a model.pt from one of our train.yaml ({type(error).__name__})."
            " Copy it again, or train one with bundles/no_adap/configs/train.yaml."
        ) from error
    model.path, model.sha256 = str(path), sha256(path)
    return model.eval()


def load_network(
    checkpoint: str | None = None, source_bundle: str | None = None, label_codes: Mapping[str, Any] | None = None
) -> Model | ThirdParty:
    """The network that an inference run's settings name."""
    if source_bundle is None:
        if label_codes is not None:
            raise InputError("label_codes is only for a source_bundle: a model.pt knows its own codes. Remove it.")
        return load_model(checkpoint)
    if checkpoint is not None:
        raise InputError("checkpoint and source_bundle both name a model. Pass only one of them.")
    return load_source_bundle(source_bundle, label_codes)


def save_model(model: nn.Module, path: Path) -> None:
    state = {k: v.cpu().contiguous() if isinstance(v, Tensor) else v for k, v in model.state_dict().items()}
    with atomic(path) as partial:
        torch.save(state, partial)
