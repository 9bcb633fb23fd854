"""Run a network in the fastest layout and precision that the hardware has."""

import torch
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

_OURS = str(__package__).rpartition(".")[0]
_KNOWN = ("torch.", "monai.", "dynamic_network_architectures.", f"{_OURS}.")
VECTOR = 8  # with fewer channels than this, a CPU does not vectorize a channels-last norm layer


def half_type(device: torch.device, *, gradients: bool) -> torch.dtype | None:
    """The 16-bit type in which the device computes natively, if any. Emulated, it is slower than float32.

    On a GPU that is float16, as in nnU-Net, but gradients would vanish in it. A T4 or a V100 has no other.
    """
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        return (torch.bfloat16 if gradients else torch.float16) if generation >= 7 + gradients else None
    return torch.bfloat16 if device.type == "cpu" and _cpu_has_bfloat16() else None


def device_of(network: nn.Module) -> torch.device:
    return next(network.parameters()).device


def is_known(network: nn.Module) -> bool:
    """Whether all its code is from the libraries that we test."""
    return all(type(layer).__module__.startswith(_KNOWN) for layer in network.modules())


def channels_last(network: nn.Module) -> nn.Module:
    """Store the convolutions' weights channels-last, in place, so that they work in that layout.

    An unknown network is left as it is, since a `view` in it could fail.
    """
    for weight in network.parameters() if is_known(network) else ():
        if layout := {4: torch.channels_last, 5: torch.channels_last_3d}.get(weight.ndim):
            weight.data = weight.data.to(memory_format=layout)
    return network


def streamline(network: nn.Module, device: torch.device) -> None:
    """Spare a network whose convolutions are frozen, and that only runs `tuned`, what it would redo at every step."""
    for layer in network.modules():
        if isinstance(layer, _ConvNd) and (dtype := half_type(device, gradients=True)):
            layer.to(dtype)
        elif isinstance(layer, nn.BatchNorm2d) and layer.num_features < VECTOR and device.type == "cpu":
            layer.register_forward_pre_hook(lambda _, args: args[0].contiguous())


def precision(device: torch.device, *, tuned: bool) -> torch.autocast:
    """A region in the `half_type` if `tuned` and there is one, else in float32, whatever region the caller is in."""
    dtype = half_type(device, gradients=torch.is_grad_enabled()) if tuned else None
    # Autocast's weight cache would hide optimizer steps.
    return torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def forward(network: nn.Module, images: Tensor, *, tuned: bool) -> Tensor:
    """The network's output for a batch of images, in whatever dtype and layout it comes."""
    with precision(images.device, tuned=tuned):
        output = network(images)
    overflowed = tuned and output.dtype == torch.float16 and not output.isfinite().all()
    return forward(network, images, tuned=False) if overflowed else output


def plain(values: Tensor) -> Tensor:
    """In float32 and C order."""
    return values.to(torch.float32, memory_format=torch.contiguous_format).contiguous()


def _cpu_has_bfloat16() -> bool:
    """The chip may have instructions that oneDNN was told not to use, as by `ONEDNN_MAX_CPU_ISA`."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
