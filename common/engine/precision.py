"""Run a network in the fastest layout and precision that the hardware has."""

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

_OURS = str(__package__).rpartition(".")[0]
_KNOWN = ("torch.", "monai.", "dynamic_network_architectures.", f"{_OURS}.")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def channels_last(network: nn.Module) -> nn.Module:
    """Store the convolutions' weights channels-last, in place, so that they work in that layout.

    A network with code from anywhere but the libraries that we test is left as it is, since a `view` in it could fail.
    """
    if all(type(layer).__module__.startswith(_KNOWN) for layer in network.modules()):
        for weight in network.parameters():
            if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.ndim):
                weight.data = weight.data.to(memory_format=layout)
    return network


def streamline(network: nn.Module, device: torch.device) -> None:
    """Spare a network whose convolutions are frozen, and that only runs `tuned`, what it would redo at every step."""
    for layer in network.modules():
        if isinstance(layer, _ConvNd) and has_bfloat16(device):
            layer.to(torch.bfloat16)
        elif isinstance(layer, nn.BatchNorm2d) and layer.num_features < 8 and device.type == "cpu":
            layer.register_forward_pre_hook(lambda _, args: args[0].contiguous())  # channels-last, it is not vectorized


def precision(device: torch.device, *, tuned: bool) -> torch.autocast:
    """A region in bfloat16 if `tuned` and native, else in float32, whatever region the caller is in."""
    # Autocast's weight cache would hide optimizer steps.
    return torch.autocast(device.type, torch.bfloat16, enabled=tuned and has_bfloat16(device), cache_enabled=False)


def forward(network: nn.Module, images: Tensor, *, tuned: bool) -> Tensor:
    """The network's output for a batch of images, in whatever dtype and layout it comes."""
    with precision(images.device, tuned=tuned):
        return network(images)


def plain(values: Tensor) -> Tensor:
    """In float32 and C order."""
    return values.to(torch.float32, memory_format=torch.contiguous_format).contiguous()
