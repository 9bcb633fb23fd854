"""`model.pt`: the flat state dict of a `Model`, with its card as extra state."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..files import atomic, sha256
from ..settings import as_path
from .card import Card
from .networks import build_network
from .vae import EdgeVAE

DEFAULT_CHECKPOINT = Path(__file__).parents[1] / "pretrained" / "prostate.pt"


class Model(nn.Module):
    """A 2D segmentation network with the card that describes it. Maps (B, C, H, W) slices to logits.

    Later training stages add `vae` and `finetuned` beside the source `segmenter`, which they never change.
    """

    def __init__(self, card: Card) -> None:
        super().__init__()
        self.card = card
        self.path: str | None = None  # of the file that it was loaded from
        self.sha256: str | None = None
        self.segmenter = build_network(card.network, card.network_args, channels=card.channels, classes=len(card.codes))
        self.vae = EdgeVAE(card.channels, **card.vae) if card.vae else None
        self.finetuned = copy.deepcopy(self.segmenter) if card.finetuned_on else None

    def forward(self, slices: Tensor) -> Tensor:
        return self.segmenter(slices)

    def get_extra_state(self) -> dict[str, Any]:
        return self.card.to_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.card = Card.from_dict(state)


def load_model(checkpoint: str | Path | None = None) -> Model:
    """Rebuild a model, in eval mode on the CPU, from a `model.pt`; by default the shipped prostate model."""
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


def save_model(model: nn.Module, path: Path) -> None:
    state = {k: v.cpu().contiguous() if isinstance(v, Tensor) else v for k, v in model.state_dict().items()}
    with atomic(path) as partial:
        torch.save(state, partial)
