"""Add a VAE to a source model and train it, with the segmenter frozen."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from torch import Tensor

from ..model.file import Model
from ..model.vae import EdgeVAE
from ..precision import forward, precision
from ..settings import as_count, as_flag, as_number
from . import augmentation
from .recipe import make_loss

WIDTHS = [24, 48, 64, 96]
LATENT_CHANNELS = 8


def add_vae(*, model: Model, edges: bool = True, seed: int = 0) -> Model:
    """Give the model a new VAE, its only trainable part. A segmenter fine-tuned on another VAE's clones is dropped."""
    vae: dict[str, Any] = {"widths": WIDTHS, "latent_channels": LATENT_CHANNELS, "edges": as_flag("edges", edges)}
    stages = {stage: record for stage, record in model.card.training.items() if stage == "source"}
    model.card = replace(model.card, vae=vae, finetuned_on=None, training=stages)
    model.requires_grad_(False)
    model.finetuned = None
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(as_count("seed", seed))
        model.vae = EdgeVAE(model.card.channels, **vae)
    return model


class Reconstruction(NamedTuple):
    original: Tensor
    clone: Tensor
    mean: Tensor
    log_variance: Tensor
    logits: Tensor  # the segmenter's, on the clone


class ReconstructionInferer(Inferer):
    """Rebuild source slices from the code and the edges of a disguised copy, as a target scan's will be.

    Args:
        disguise: false shows the VAE the slices themselves, as the paper does.
    """

    def __init__(self, disguise: bool = True) -> None:
        self.disguise = as_flag("disguise", disguise)

    def __call__(self, inputs: Tensor, network: Model) -> Reconstruction:  # type: ignore[override]
        assert network.vae is not None
        seen = augmentation.disguise(inputs) if self.disguise else inputs
        with precision(inputs.device, tuned=True):
            mean, log_variance = network.vae.encode(seen)
            code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            clone = network.vae.decode(code, network.vae.edge_features(seen))
        network.segmenter.eval()
        return Reconstruction(inputs, clone, mean, log_variance, forward(network, clone, tuned=True))


@dataclass
class VAELoss:
    """Squared error plus KL, both per pixel (Eq. 1 and 2), plus the frozen segmenter's loss on the clone."""

    kl_weight: float
    segmentation_weight: float

    def __post_init__(self) -> None:
        self.kl_weight = as_number("kl_weight", self.kl_weight)
        self.segmentation_weight = as_number("segmentation_weight", self.segmentation_weight)
        self.segmentation = make_loss("dice_ce")

    def __call__(self, output: Reconstruction, labels: Tensor) -> Tensor:
        kl = (output.mean.square() + output.log_variance.exp() - 1 - output.log_variance).sum() / 2
        return (
            F.mse_loss(output.clone, output.original)
            + self.kl_weight * kl / output.original.numel()
            + self.segmentation_weight * self.segmentation(output.logits, labels)
        )
