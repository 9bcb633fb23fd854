"""Add a VAE to a source model and train it, with the segmenter frozen."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from ..data.classes import Classes
from ..data.formats import location
from ..data.subjects import Subject
from ..engine.precision import forward, plain, precision
from ..models.segmenter import ModelCard, Segmenter
from ..settings import as_count, as_flag, as_number
from . import augmentation
from .examples import read_example
from .losses import LabelLoss
from .profiles import FAST, TrainingProfile

WIDTHS = [24, 48, 64, 96]
LATENT_CHANNELS = 8
MEASURED = 5  # subjects from which the scale of somebody else's inputs is taken


def add_vae(
    *, model: Segmenter, subjects: list[Subject], edges: bool = True, profile: TrainingProfile = FAST, seed: int = 0
) -> Segmenter:
    """Give the model a new VAE, its only trainable part. A segmenter fine-tuned on another VAE's clones is dropped."""
    vae: dict[str, Any] = {"widths": WIDTHS, "latent_channels": LATENT_CHANNELS, "edges": as_flag("edges", edges)}
    vae |= {} if profile.local_edges else {"local_edges": False}
    vae |= _inputs(model.card, subjects[:MEASURED]) if subjects and not model.card.standardized else {}
    stages = {stage: record for stage, record in model.card.training.items() if stage not in ("vae", "finetuned")}
    model.requires_grad_(False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(as_count("seed", seed))
        model.card = replace(model.card, vae=vae, finetuned_on=None, training=stages)
        model.vae, model.finetuned = model.card.new_vae(), None
    return model


def _inputs(card: ModelCard, subjects: list[Subject]) -> dict[str, Any]:
    scales = []
    for subject in subjects:
        scan, _ = read_example(subject)
        volume, _ = card.prepare(torch.from_numpy(scan.voxels), scan.affine, location(subject["image"]))
        scales.append([float(volume.mean()), float(volume.std())])
    return {"channels": len(volume), "scale": np.mean(scales, 0).tolist()}


class Reconstruction(NamedTuple):
    original: Tensor
    clone: Tensor
    mean: Tensor
    log_variance: Tensor
    segment: Callable[[Tensor], tuple[Tensor, list[Tensor]]]  # the segmenter's logits and features, on either


class ReconstructionInferer(Inferer):
    """Rebuild source slices from the code and the edges of a disguised copy, as a target scan's will be.

    Args:
        disguise: false shows the VAE the slices themselves, as the paper does.
        across: that of the `WindowBatches`.
    """

    def __init__(self, disguise: bool = True, across: int | None = None, profile: TrainingProfile = FAST) -> None:
        self.disguise, self.across, self.tuned = as_flag("disguise", disguise), across, profile.tuned

    def __call__(self, inputs: Tensor, network: Segmenter, labels: Tensor) -> Reconstruction:  # type: ignore[override]
        vae = network.vae
        assert vae is not None
        slices, labels = (
            x if self.across is None else x.movedim(2 + self.across, 1).flatten(0, 1) for x in (inputs, labels)
        )
        seen = original = vae.take(slices)
        if self.disguise:
            seen = augmentation.disguise(original[:, :, None], vae.pad(labels))[:, :, 0]
        with precision(inputs.device, tuned=self.tuned):
            mean, log_variance = vae.encode(seen)
            code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
            clone = vae.decode(code, vae.edge_features(seen))

        def segment(images: Tensor) -> tuple[Tensor, list[Tensor]]:
            windows = vae.give(images, slices).repeat_interleave(3 if network.card.tiling.context else 1, 1)
            if self.across is not None:
                windows = windows.unflatten(0, (len(inputs), -1)).movedim(1, 2 + self.across)
            return _with_features(network.members()[0].eval(), windows.contiguous(), tuned=self.tuned)

        return Reconstruction(original, clone, mean, log_variance, segment)


def _with_features(segmenter: nn.Module, windows: Tensor, *, tuned: bool) -> tuple[Tensor, list[Tensor]]:
    """The logits, and the outputs of the first half of the convolutions that made them."""
    outputs: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in segmenter.modules():
            if isinstance(layer, _ConvNd):
                hooks.enter_context(layer.register_forward_hook(lambda _layer, _args, output: outputs.append(output)))
        return plain(forward(segmenter, windows, tuned=tuned)), [x.float() for x in outputs[: len(outputs) // 2]]


@dataclass
class VAELoss:
    """Squared error plus KL, both per pixel (Eq. 1 and 2), plus what the frozen segmenter makes of the clone.

    Attributes:
        segmentation_weight: of the segmenter's own loss.
        perceptual_weight: of the squared distance of its features from the original's, as a share of their variance.
    """

    kl_weight: float
    segmentation_weight: float
    classes: Classes
    perceptual_weight: float = 0

    def __post_init__(self) -> None:
        self.kl_weight = as_number("kl_weight", self.kl_weight)
        self.segmentation_weight = as_number("segmentation_weight", self.segmentation_weight)
        self.perceptual_weight = as_number("perceptual_weight", self.perceptual_weight)
        self.segmentation = LabelLoss("dice_ce", self.classes)

    def __call__(self, output: Reconstruction, labels: Tensor) -> Tensor:
        kl = (output.mean.square() + output.log_variance.exp() - 1 - output.log_variance).sum() / 2
        loss = F.mse_loss(output.clone, output.original) + self.kl_weight * kl / output.original.numel()
        if not (self.segmentation_weight or self.perceptual_weight):
            return loss
        logits, features = output.segment(output.clone)
        if self.perceptual_weight:
            for found, wanted in zip(features, output.segment(output.original)[1], strict=True):
                variance = (wanted - wanted.mean()).square().mean() + 1e-6
                loss = loss + self.perceptual_weight / len(features) * F.mse_loss(found, wanted) / variance
        return loss + self.segmentation_weight * self.segmentation(logits, labels)
