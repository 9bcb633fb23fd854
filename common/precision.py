"""Run a network in the fastest layout and precision that the hardware has."""

import torch
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def channels_last(network: nn.Module) -> nn.Module:
    """Store the convolutions' weights channels-last, in place, so that they work in that layout.

    A network that is neither MONAI's nor ours is left as it is, since a `view` in its code could fail.
    """
    inner = getattr(network, "segmenter", None) or getattr(network, "network", network)
    if type(inner).__module__.startswith(("monai.", f"{__package__}.")):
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


def forward(network: nn.Module, images: Tensor, *, tuned: bool, stride: int = 1) -> Tensor:
    """The network's float32 output for a batch of images, at every `stride`-th row and column."""
    with precision(images.device, tuned=tuned):
        output = network(images)
    return output[..., ::stride, ::stride].to(torch.float32, memory_format=torch.contiguous_format, copy=True)


class TunedInferer(Inferer):
    """One tuned forward pass, for training. MONAI's own `amp` covers CUDA only."""

    def __call__(self, inputs: Tensor, network: nn.Module) -> Tensor:  # type: ignore[override]
        return forward(network, inputs, tuned=True)
