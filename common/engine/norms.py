"""Set a network's normalization layers up for adaptation."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import fmean
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from ..errors import InputError


def free_norms(network: nn.Module, device: torch.device) -> list[nn.Parameter]:
    """Freeze all but the scales and biases of the normalization layers, in place, and return those.

    The network stays in eval mode, so dropout stays off. A layer without a scale or bias is given the identity's.
    """
    network.eval().requires_grad_(False)
    parameters = []
    for layer in network.modules():
        if isinstance(layer, _NormBase):
            shape: tuple[int, ...] = (layer.num_features,)
        elif isinstance(layer, nn.GroupNorm):
            shape = (layer.num_channels,)
            layer.register_forward_pre_hook(_contiguous_if_constant)
        elif isinstance(layer, nn.LayerNorm):
            shape = layer.normalized_shape
        else:
            continue
        for name, identity in (("weight", 1.0), ("bias", 0.0)):
            if getattr(layer, name) is None:
                setattr(layer, name, nn.Parameter(torch.full(shape, identity, device=device)))
            parameters.append(getattr(layer, name).requires_grad_())
    if not parameters:
        raise InputError(
            "the network has no BatchNorm, InstanceNorm, GroupNorm or LayerNorm layer to adapt. "
            "If it is a TorchScript module, pass the network that it was made from."
        )
    return parameters


def has_norms(network: nn.Module) -> bool:
    return any(isinstance(layer, _NormBase | nn.GroupNorm | nn.LayerNorm) for layer in network.modules())


def has_instance_norm(network: nn.Module) -> bool:
    return any(isinstance(layer, nn.InstanceNorm2d | nn.InstanceNorm3d) for layer in network.modules())


def batch_norms(network: nn.Module) -> list[Any]:
    """The BatchNorm layers that keep statistics."""
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


@contextmanager
def batch_statistics(network: nn.Module) -> Iterator[None]:
    """Have BatchNorm use each batch's own statistics, and leave its stored ones alone."""
    layers = batch_norms(network)
    for layer in layers:
        layer.train().track_running_stats = False
    try:
        yield
    finally:
        for layer in layers:
            layer.eval().track_running_stats = True


@contextmanager
def mixing_statistics(network: nn.Module, share: float) -> Iterator[None]:
    """Move BatchNorm's statistics by a share of the way to the mean of those of the batches that pass meanwhile.

    Each layer moves before it is applied, so it measures what the layers before it give once they have moved.
    """

    def mix(layer: Any, args: tuple[torch.Tensor]) -> None:
        source, seen, count = states[layer]
        F.batch_norm(args[0], seen[0], seen[1], layer.weight, layer.bias, True, 1 / next(count))
        layer.running_mean, layer.running_var = source.lerp(seen, share)

    stored = {layer: torch.stack([layer.running_mean, layer.running_var]) for layer in batch_norms(network)}
    states = {layer: (source, source.clone(), itertools.count(1)) for layer, source in stored.items()}
    with ExitStack() as hooks:
        for layer in states:
            hooks.enter_context(layer.register_forward_pre_hook(mix))
        yield


def statistics_gap(first: nn.Module, second: nn.Module) -> float:
    """Between two copies, in their widest BatchNorm layers, which see anatomy more than contrast. 0 with none."""
    pairs, gaps = list(zip(batch_norms(first), batch_norms(second), strict=True)), []
    for a, b in pairs:
        if a.num_features == max(layer.num_features for layer, _ in pairs):
            u, v = a.running_var + a.eps, b.running_var + b.eps
            gaps.append(float(((a.running_mean - b.running_mean) ** 2 / (u + v) + (u / v).log() ** 2 / 4).mean()))
    return fmean(gaps or [0])


def _contiguous_if_constant(_: nn.Module, args: tuple[torch.Tensor]) -> torch.Tensor:
    """On the CPU, torch 2.13 segfaults in GroupNorm's backward for a channels-last input that needs no gradient."""
    return args[0] if args[0].requires_grad else args[0].contiguous()
