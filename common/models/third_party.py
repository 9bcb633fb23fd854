"""Any network from Python, as a `Segmenter`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from ..data.classes import Structure
from ..data.placement import Placement
from ..errors import InputError
from .segmenter import ModelCard, Segmenter
from .tiling import Tiling

_WRONG_CHANNELS = re.compile(r"to have (\d+) channels, but got (\d+)")  # as a convolution words it


class Logits(nn.Module):
    """Picks the logits out of whatever a network returns.

    Args:
        background_channel: drop channel 0, a sigmoid for the background.
        activated: the network ends in a `sigmoid` or a `softmax`, which is undone.
    """

    def __init__(self, network: nn.Module, *, background_channel: bool = False, activated: str | None = None) -> None:
        super().__init__()
        self.network, self.background_channel, self.activated = network, background_channel, activated

    def forward(self, images: Tensor) -> Tensor:
        try:
            output = self.network(images)
        except RuntimeError as error:
            if not (wrong := _WRONG_CHANNELS.search(str(error))) or int(wrong[2]) != images.shape[1]:
                raise
            raise InputError(
                f"the network takes {wrong[1]} channels, and the scan gives it {wrong[2]}. Give it all of them and no "
                "more, along a fourth axis or as a list of files in a datalist."
            ) from None
        if isinstance(output, Mapping):
            output = list(output.values())
        if isinstance(output, Sequence):
            output = max((x for x in output if isinstance(x, Tensor)), key=lambda x: x.shape[2:].numel())
        output = output[:, 0] if output.ndim > images.ndim else output  # DynUNet stacks its heads
        if output.shape[2:] != images.shape[2:]:
            raise InputError(
                f"the network turns a window of {tuple(images.shape[2:])} into {tuple(output.shape[1:])}, where a "
                "segmenter gives each class a map of the window's size. Use a segmentation model."
            )
        if self.activated:
            output = output.float().logit(1e-7) if self.activated == "sigmoid" else output.float().clamp(1e-30).log()
        return output[:, 1:] if self.background_channel else output


@dataclass(frozen=True, kw_only=True)
class OpenCard(ModelCard):
    """Of a network that takes volumes as they come, and whose classes are known only once it has run."""

    windows: Tiling

    @property
    def tiling(self) -> Tiling:
        return self.windows

    def to_grid(self, voxels: Tensor, affine: np.ndarray) -> tuple[Tensor, Placement]:
        return voxels, Placement.unchanged(tuple(voxels.shape[1:]), affine, across=2)

    def named(self, count: int) -> list[Structure]:
        return [Structure(k, f"class {k}") for k in range(1, count + 1)]


class ThirdParty(Segmenter):
    """Tell the inferers how to apply any 2D or 3D network. One that is not wrapped gets these defaults.

    Args:
        network: returns logits. Of several outputs, as under deep supervision, the first at full size counts.
        sigmoid: its channels are independent and may overlap. A single channel always is.
        inferer: a MONAI `SlidingWindowInferer` or `SliceInferer`; by default it sees whole slices or volumes.
        background_channel: with `sigmoid`, whether channel 0 is the background and not a class.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        sigmoid: bool = False,
        inferer: Inferer | None = None,
        background_channel: bool = False,
    ) -> None:
        tiling = Tiling.like(inferer, spatial_dims(network))
        card = OpenCard(structures=[], overlapping=sigmoid, channels=0, windows=tiling)
        super().__init__(card, Logits(network, background_channel=background_channel))


def as_segmenter(network: nn.Module) -> Segmenter:
    """By the name of its class, as MONAI Label imports this package anew for each request."""
    names = {kind.__name__ for kind in type(network).__mro__ if kind.__module__ == Segmenter.__module__}
    return network if names else ThirdParty(network)  # type: ignore[return-value]


def spatial_dims(network: nn.Module) -> int:
    return max((len(layer.kernel_size) for layer in network.modules() if isinstance(layer, _ConvNd)), default=2)
