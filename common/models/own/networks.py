"""The networks that a model file may name. A name is looked up here, never imported."""

from collections.abc import Callable
from typing import Any

import torch
from monai.networks.nets import AttentionUnet, BasicUNet, DynUNet, SegResNet, UNet
from torch import nn

from ...errors import InputError, describe
from ...settings import as_choice
from .compact import CompactUNet

NETWORKS: dict[str, tuple[Callable[..., nn.Module], dict[str, Any]]] = {
    "UNet": (
        UNet,
        {
            "channels": [16, 32, 64, 128, 256],
            "strides": [2] * 4,
            "num_res_units": 2,
            "norm": "batch",
            # PReLU makes a CPU step 40 % slower, and under ReLU a class can die in the narrow last layer.
            "act": ["leakyrelu", {"negative_slope": 0.1, "inplace": True}],
        },
    ),
    "CompactUNet": (CompactUNet, {"channels": [32, 48, 64, 96]}),
    "BasicUNet": (BasicUNet, {"features": [16, 32, 64, 96, 128, 16], "norm": "batch"}),
    "DynUNet": (
        DynUNet,
        {
            "kernel_size": [3] * 5,
            "strides": [1, 2, 2, 2, 2],
            "upsample_kernel_size": [2] * 4,
            "filters": [16, 32, 64, 96, 128],
            "norm_name": "batch",
        },
    ),
    "SegResNet": (SegResNet, {"init_filters": 16}),
    "AttentionUnet": (AttentionUnet, {"channels": [16, 32, 64, 128], "strides": [2] * 3}),
}


def with_defaults(name: str, args: dict[str, Any] | None) -> dict[str, Any]:
    """`args` on top of our defaults for the network. The card stores the result, so the defaults are free to change."""
    if not isinstance(args, dict | None):
        raise InputError(f"network_args must be a mapping such as \"{{'norm': 'instance'}}\", but is {args!r}.")
    return as_choice("network", name, NETWORKS)[1] | (args or {})


def build_network(name: str, args: dict[str, Any], *, channels: int, classes: int, dims: int) -> nn.Module:
    network_class, _ = as_choice("network", name, NETWORKS)
    try:
        return network_class(spatial_dims=dims, in_channels=channels, out_channels=classes, **args)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} refuses network_args {args}: {describe(error)}") from error


@torch.no_grad()
def find_divisor(network: nn.Module, channels: int, dims: int) -> int:
    """The smallest power of two, from 16, whose multiples the network maps to an output of their own size."""
    for divisor in (16, 32, 64, 128):
        size = (3 * divisor, 3 * divisor, divisor)[:dims]
        try:
            if network.eval()(torch.zeros(1, channels, *size)).shape[2:] == size:
                return divisor
        except (RuntimeError, ValueError):  # the skip connections do not fit at this size
            continue
    raise InputError("the network's output does not have its input's size. Check the strides in network_args.")
