"""The card: everything about a model but its weights, as plain data."""

import unicodedata
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from ..errors import InputError
from ..settings import suggest

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Structure:
    """A foreground class, and its shape in the training labels, as far as that is known.

    Attributes:
        code: its value in label files and masks.
        area_mm2: mean area on the slices that contain it: the class-ratio prior.
        log_size_mean: mean over subjects of `shape.log_size`.
        log_size_std: its standard deviation.
        one_piece: whether it is a single connected component.
        holds: the codes of the classes that lie inside it, where classes overlap.
    """

    code: int
    name: str
    area_mm2: float | None = None
    log_size_mean: list[float] | None = None
    log_size_std: list[float] | None = None
    one_piece: bool = False
    holds: list[int] = field(default_factory=list)


class Classes:
    """The part of a card that names a network's outputs: channel k is `structures[k - 1]`, after the background."""

    structures: list[Structure]
    overlapping: bool

    @property
    def codes(self) -> list[int]:
        """The label code of each output channel."""
        return [0, *(structure.code for structure in self.structures)]

    def index(self, name_or_code: object) -> int:
        return class_index(self.structures, name_or_code)

    def parts(self, k: int) -> list[int]:
        """The channels whose codes make up class k in a mask."""
        return [k, *map(self.codes.index, self.structures[k - 1].holds)]


def class_index(structures: Sequence[Structure], name_or_code: object) -> int:
    """The output channel of a foreground class, given its name in any letter case or its code."""
    wanted = _plain(name_or_code)
    for k, structure in enumerate(structures, 1):
        if wanted in (_plain(structure.name), str(structure.code), f"{structure.code}.0"):
            return k
    known = ", ".join(f"{s.name} ({s.code})" for s in structures)
    hint = suggest(wanted, (s.name for s in structures))
    raise InputError(f"the model has no class '{name_or_code}'; its classes are {known}.{hint}")


@dataclass(frozen=True)
class Window:
    """The intensity rule of a CT model: clip to [low, high] HU, subtract `mean`, divide by `std`."""

    low: float
    high: float
    mean: float
    std: float


@dataclass(frozen=True)
class Card(Classes):
    """What it takes to rebuild a network and to show it a scan the way it saw its training scans.

    Attributes:
        network: a name in `networks.NETWORKS`.
        network_args: its keyword arguments.
        channels: channels of a scan.
        structures: the foreground classes.
        frame: unit vectors in RAS space along a training slice's rows, its columns and its normal.
        spacing: in-plane pixel size in mm.
        grid: size of a training slice. Smaller slices are padded to it; larger ones are never cropped.
        divisor: the network needs slice sizes that are multiples of this.
        window: the CT rule, or None to standardize each scan by itself.
        shading: whether standardizing starts by dividing slow shading out.
        context: mm to the slices before and after that the segmenter sees beside each channel; 0 for none.
        training: by stage, how the model was trained, for people to read.
        vae: the keyword arguments of its `EdgeVAE`, if it has one.
        finetuned_on: `clones` or `scans`, if it has a second segmenter that was fine-tuned on target labels.
    """

    network: str
    network_args: dict[str, Any]
    channels: int
    structures: list[Structure]
    frame: list[list[float]]
    spacing: float
    grid: list[int]
    divisor: int
    window: Window | None
    training: dict[str, Any]
    shading: bool = True
    context: float = 0.0
    vae: dict[str, Any] | None = None
    finetuned_on: str | None = None

    overlapping = False

    @property
    def inputs(self) -> int:
        """Channels of the segmenter's input."""
        return self.channels * (3 if self.context else 1)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Card":
        fields = dict(data)
        if (version := fields.pop("format_version")) != FORMAT_VERSION:
            raise InputError(f"it has format {version}, and this release reads {FORMAT_VERSION}. Upgrade tta-bundles.")
        fields["structures"] = [Structure(**structure) for structure in fields["structures"]]
        fields["window"] = fields["window"] and Window(**fields["window"])
        return cls(**fields)


def _plain(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).replace("_", " ").lower().split())
