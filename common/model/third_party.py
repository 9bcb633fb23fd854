"""Somebody else's segmentation network, with what it takes to apply it to a volume."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monai.inferers import Inferer
from monai.transforms import Compose
from torch import Tensor, nn
from torch.nn.modules.conv import _ConvNd

from .card import Classes, Structure


@dataclass(frozen=True)
class BundleCard(Classes):
    """What a third party's bundle says of its network.

    Attributes:
        preprocessing: its transforms after loading, which work on `key`.
        across: for a 2D network, the axis of the preprocessed volume that it is run across.
    """

    structures: list[Structure]
    overlapping: bool
    preprocessing: Compose
    key: str
    across: int | None

    def __deepcopy__(self, memo: dict) -> "BundleCard":
        return self  # it never changes, and a transform may hold anything


class ThirdParty(nn.Module):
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
        card: BundleCard | None = None,
    ) -> None:
        super().__init__()
        self.network, self.inferer, self.card = network, inferer, card
        self.sigmoid, self.background_channel = sigmoid, background_channel
        self.path: str | None = None
        self.sha256: str | None = None

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(images)
        if isinstance(output, Mapping):
            output = list(output.values())
        if isinstance(output, Sequence):
            output = max((x for x in output if isinstance(x, Tensor)), key=lambda x: x.shape[2:].numel())
        output = output[:, 0] if output.ndim > images.ndim else output  # DynUNet stacks its heads
        return output[:, 1:] if self.background_channel else output


def spatial_dims(network: nn.Module) -> int:
    return max((len(layer.kernel_size) for layer in network.modules() if isinstance(layer, _ConvNd)), default=2)
