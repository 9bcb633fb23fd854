"""The table of frames: a row for a classic file, and one for each frame of an enhanced one."""

import logging
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset, uid
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import FileMetaDataset
from pydicom.tag import Tag

from ...errors import out_of_memory

# The functional groups that hold what a classic file has at its top level.
_MACROS = ["PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation", "FrameContent", "MREcho"]
_MACROS += ["MRDiffusion", "CardiacSynchronization", "TemporalPosition", "MRImageFrameType", "CTImageFrameType"]
_GROUPS = [Tag(f"{name}Sequence") for name in (*_MACROS, "SegmentIdentification")]
# What tells the volumes of one series apart: first what is the same throughout a volume, then when a frame was taken.
_KINDS = ["EchoNumbers", "EchoTime", "EffectiveEchoTime", "DiffusionBValue"]
_TIMES = ["TemporalPositionIdentifier", "TemporalPositionIndex", "TriggerTime", "NominalCardiacTriggerDelayTime"]
_TIMES += ["TemporalPositionTimeOffset", "FrameReferenceTime", "AcquisitionNumber", "DimensionIndexValues"]
_TIMES += ["FrameAcquisitionNumber", "AcquisitionDate", "AcquisitionTime"]

_STORAGE = r"1\.2\.840\.10008\.5\.1\.4\.1\.1\."
_SEGMENTATION, _NO_SCAN = re.compile(_STORAGE + r"66\.[47]$"), re.compile(_STORAGE + r"(481|66|88|11|104|9|4\.2)\b")
_SCAN = re.compile(_STORAGE.encode() + rb"(2|4|128|130)(\.[14])?[^.\d]")  # CT, MR and PET
_LOCALIZER = re.compile(r"locali[sz]er|scout|topogram|surview", re.IGNORECASE)

Numbers = tuple[float, ...]


class Role(Enum):
    IMAGE = auto()
    SEGMENTATION = auto()
    OTHER = auto()  # a structure set, a dose, a report, a DICOMDIR
    DAMAGED = auto()
    MISSING = auto()  # a dangling link


@dataclass(frozen=True)
class Frame:
    """Geometry is in LPS and mm, and empty where the header has none.

    Attributes:
        index: in its file.
        shape: columns and rows.
        spacing: of the columns and of the rows.
        rescale: slope and intercept.
        kind: is the same for all the frames of one volume.
        time: orders the volumes of one kind, where the header tells.
        stored: orders them where it does not.
    """

    file: Path
    index: int
    name: str
    shape: tuple[int, int]
    position: Numbers
    cosines: Numbers
    spacing: Numbers
    thickness: Numbers
    interval: Numbers
    rescale: Numbers
    types: tuple[str, ...]
    kind: tuple
    time: tuple
    stored: tuple
    segment: Numbers


@dataclass(frozen=True)
class Instance:
    """One file. The identifiers are for comparing: they are the header's text, and must reach no message.

    Attributes:
        number: of its series, in digits.
        space: its frame of reference.
        cited: the series that a segmentation outlines.
    """

    file: Path
    role: Role
    uid: str = ""
    series: str = ""
    number: str = ""
    space: str = ""
    cited: tuple[str, ...] = ()
    colour: bool = False
    localizer: bool = False
    count: int = 0
    frames: list[Frame] = field(default_factory=list)


def open_file(file: Path, *, pixels: bool) -> Dataset:
    """With or without its preamble. pydicom's complaints quote the values that they are about, so they are muted."""
    warnings.filterwarnings("ignore", module="pydicom")
    logging.getLogger("pydicom").setLevel(logging.CRITICAL + 1)
    data = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    if "TransferSyntaxUID" not in data.file_meta:
        explicit = uid.ExplicitVRLittleEndian if data.is_little_endian else uid.ExplicitVRBigEndian
        data.file_meta = FileMetaDataset(data.file_meta)
        data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if data.is_implicit_VR else explicit
    return data


def read_instance(file: Path) -> Instance:
    if not file.exists():
        return Instance(file, Role.MISSING)
    try:
        data = open_file(file, pixels=False)
        role = _role(data)
        if role is not Role.OTHER and "Rows" in data:
            return _instance(file, role, data)
    except OSError as error:
        if error.errno:  # it may not be opened, so nothing tells what it is
            return Instance(file, Role.DAMAGED)
    except Exception as error:  # pydicom has many ways to say "damaged"
        if out_of_memory(error):
            raise
    with file.open("rb") as stream:
        start = stream.read(512)
    return Instance(file, Role.DAMAGED if len(start) < 256 or _SCAN.search(start) else Role.OTHER)


def _role(data: Dataset) -> Role:
    storage, modality = str(data.get("SOPClassUID", "")), str(data.get("Modality", ""))
    if _SEGMENTATION.match(storage) or modality == "SEG":
        return Role.SEGMENTATION
    return Role.OTHER if _NO_SCAN.match(storage) or modality.startswith("RT") else Role.IMAGE


def _instance(file: Path, role: Role, data: Dataset) -> Instance:
    shared = _Fields([data]).below(next(iter(data.get("SharedFunctionalGroupsSequence") or [Dataset()])))
    own = data.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    count = int(data.get("NumberOfFrames") or 1)
    return Instance(
        file,
        role,
        uid=str(data.get("SOPInstanceUID", "")),
        series=str(data.get("SeriesInstanceUID", "")),
        number="".join(f"{number:.0f}" for number in shared.numbers("SeriesNumber")[:1]),
        space=str(data.get("FrameOfReferenceUID", "")),
        cited=tuple(str(item.get("SeriesInstanceUID", "")) for item in data.get("ReferencedSeriesSequence") or ()),
        colour=data.get("SamplesPerPixel", 1) != 1 or "PALETTE" in str(data.get("PhotometricInterpretation")),
        localizer=bool(_LOCALIZER.search(str(data.get("SeriesDescription", "")))),
        count=count,
        frames=[_frame(file, n, count, shared.below(item)) for n, item in enumerate(own)],
    )


def _frame(file: Path, index: int, count: int, fields: "_Fields") -> Frame:
    types = tuple(str(value).upper() for value in fields.values("FrameType") or fields.values("ImageType"))
    kind = (types, str(fields.values("ComplexImageComponent")), *map(fields.numbers, _KINDS))
    return Frame(
        file,
        index,
        name=f"'{file.name}'" if count == 1 else f"frame {index + 1} of '{file.name}'",
        shape=(int(fields.values("Columns")[0]), int(fields.values("Rows")[0])),
        position=fields.numbers("ImagePositionPatient"),
        cosines=fields.numbers("ImageOrientationPatient"),
        spacing=fields.numbers("PixelSpacing")[::-1],
        thickness=fields.numbers("SliceThickness"),
        interval=fields.numbers("SpacingBetweenSlices"),
        rescale=tuple(
            float((fields.values(f"Rescale{part}") or [n])[0]) for part, n in (("Slope", 1), ("Intercept", 0))
        ),
        types=types,
        kind=kind,
        time=tuple(map(fields.numbers, _TIMES)),
        stored=(fields.numbers("InstanceNumber"), re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name), index),
        segment=fields.numbers("ReferencedSegmentNumber"),
    )


class _Fields:
    """A frame's own functional groups, then the shared ones, then the top level."""

    def __init__(self, layers: Iterable[Dataset], above: dict[int, Dataset] | None = None) -> None:
        self.owners = (above or {}) | {int(tag): layer for layer in layers for tag in layer.keys()}  # noqa: SIM118

    def below(self, groups: Dataset) -> "_Fields":
        return _Fields((item for tag in _GROUPS if tag in groups for item in groups[tag].value[:1]), self.owners)

    def values(self, keyword: str) -> list[Any]:
        tag = tag_for_keyword(keyword) or 0
        if tag not in self.owners or (element := self.owners[tag][tag]).is_empty:
            return []
        return list(element.value) if element.VM > 1 else [element.value]

    def numbers(self, keyword: str) -> Numbers:
        """None of them, if any is malformed."""
        try:
            return tuple(float(value) for value in self.values(keyword))
        except (TypeError, ValueError):
            return ()
