"""Steer a network's layers to torch's quick kernels. Their weights stay as they are."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .precision import VECTOR, channels_last, is_known

NATIVE_BELOW = 20480  # channels × the first two lengths, up to which torch does not use oneDNN on one float32 window
SCAN_CHANNELS = 4  # a layer with no more inputs than this reads the scan itself


class _InstanceNorm(nn.InstanceNorm3d):
    """Torch's own turns channels-last input around and back. This takes a quarter off a pass of an nnU-Net."""

    def forward(self, windows: Tensor) -> Tensor:
        windows = windows.contiguous() if windows.shape[1] < VECTOR else windows
        each = [F.batch_norm(x, None, None, self.weight, self.bias, True, 0.0, self.eps) for x in windows.split(1)]
        return torch.cat(each) if len(each) > 1 else each[0]


class _PReLU(nn.PReLU):
    """With one slope that is not being learnt, it is a LeakyReLU, which a CPU does several times faster."""

    def forward(self, windows: Tensor) -> Tensor:
        if windows.device.type != "cpu" or (torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(windows)
        return F.leaky_relu(windows, self.weight.item())


class _Convolution(nn.Module):
    """Torch's native kernel is ten times slower than oneDNN's. And a scan in 16 bits loses more than features do."""

    def forward(self: Any, windows: Tensor, *arguments: Any) -> Tensor:
        kind, convolve = windows.device.type, super().forward
        if self.weight.dtype != torch.float32 or (torch.is_autocast_enabled(kind) and self.in_channels > SCAN_CHANNELS):
            return convolve(windows, *arguments)
        with torch.autocast(kind, enabled=False):
            windows = windows.float()
            lone = kind == "cpu" and len(windows) == 1 and math.prod(windows.shape[:4]) <= NATIVE_BELOW
            if not (lone and torch.backends.mkldnn.is_available()):
                return convolve(windows, *arguments)
            if self.transposed or windows.requires_grad:  # the backward pass chooses its kernel by the input's type
                return convolve(windows.to_mkldnn(), *arguments).to_dense().to(memory_format=torch.channels_last_3d)
            geometry = self.padding, self.stride, self.dilation, self.groups
            return torch.mkldnn_convolution(windows, self.weight, self.bias, *geometry)


class _Conv(_Convolution, nn.Conv3d):
    pass


class _ConvTranspose(_Convolution, nn.ConvTranspose3d):
    pass


def quicken(network: nn.Module) -> nn.Module:
    """In place, and with `channels_last`."""
    convolutions: dict[type, type] = {nn.Conv3d: _Conv, nn.ConvTranspose3d: _ConvTranspose} if is_known(network) else {}
    for layer in network.modules():
        if type(layer) is nn.InstanceNorm3d and not layer.track_running_stats:
            layer.__class__ = _InstanceNorm
        elif type(layer) is nn.PReLU and layer.num_parameters == 1:
            layer.__class__ = _PReLU
        elif type(layer) in convolutions and layer.padding_mode == "zeros" and not isinstance(layer.padding, str):
            layer.__class__ = convolutions[type(layer)]
    return channels_last(network)
