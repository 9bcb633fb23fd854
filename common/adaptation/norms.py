"""Set a network's normalization layers up for adaptation."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

from ..errors import InputError


def free_norms(network: nn.Module, device: torch.device, *, keep_statistics: bool = False) -> list[nn.Parameter]:
    """Freeze all but the scales and biases of the normalization layers, in place, and return those.

    Unless told to keep them, BatchNorm and InstanceNorm forget their statistics, and so use their input's. The network
    stays in eval mode, so dropout stays off. A layer without a scale or bias is given the identity's.
    """
    network.eval().requires_grad_(False)
    parameters = []
    for layer in network.modules():
        if isinstance(layer, _NormBase):
            if not keep_statistics:
                layer.running_mean = layer.running_var = None
                layer.track_running_stats = False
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
            f"{type(network).__name__} has no BatchNorm, InstanceNorm, GroupNorm or LayerNorm layer to adapt. "
            "If it is a TorchScript module, pass the network that it was made from."
        )
    return parameters


def batch_norms(network: nn.Module) -> list[Any]:
    """The BatchNorm layers that keep statistics."""
    return [layer for layer in network.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]


def fit_statistics(network: nn.Module, run: Callable[[], object], share: float) -> None:
    """Move BatchNorm's statistics by a share of the way to the mean of those that it sees while `run` runs."""
    if not (share and (layers := batch_norms(network))):
        return
    source = [(layer.running_mean.clone(), layer.running_var.clone()) for layer in layers]
    for layer in layers:
        layer.reset_running_stats()
        layer.train().momentum = None
    run()
    for layer, (mean, variance) in zip(layers, source, strict=True):
        layer.eval().running_mean.lerp_(mean, 1 - share)
        layer.running_var.lerp_(variance, 1 - share)


def mix_next_batch(network: nn.Module, share: float) -> None:
    """Move each BatchNorm layer's statistics by a share of the way to its next input's, before it uses them."""

    def mix(layer: Any, args: tuple[torch.Tensor]) -> None:
        hooks.pop(layer).remove()
        F.batch_norm(args[0], layer.running_mean, layer.running_var, layer.weight, layer.bias, True, share)

    hooks = {layer: layer.register_forward_pre_hook(mix) for layer in batch_norms(network) if share}


def _contiguous_if_constant(_: nn.Module, args: tuple[torch.Tensor]) -> torch.Tensor:
    """On the CPU, torch 2.13 segfaults in GroupNorm's backward for a channels-last input that needs no gradient."""
    return args[0] if args[0].requires_grad else args[0].contiguous()
