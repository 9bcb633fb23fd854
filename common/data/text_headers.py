"""What the header of an NRRD or MHA file says, and ITK leaves out or fills in with a guess."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

MOST_BYTES = 2**20
_MM_PER_UNIT = {r"|mm|millimet.*": 1.0, r"cm|centimet.*": 10.0, r"m|met(er|re)s?": 1e3, r"[uµμ]m|micro.*": 1e-3}


@dataclass(frozen=True)
class TextHeader:
    """Its fields are free text, which must reach no message."""

    fields: dict[str, str]

    @classmethod
    def read(cls, path: Path) -> "TextHeader":
        with path.open("rb") as file:
            text = re.split(rb"\r?\n\r?\n|ElementDataFile", file.read(MOST_BYTES), maxsplit=1)[0].decode(
                errors="replace"
            )
        return cls(dict(re.findall(r"^([\w ]+?) *(?::=|:|=) *(.*?)\s*$", text, re.MULTILINE)))

    @property
    def has_spacing(self) -> bool:
        return self._has("space directions", "spacings", "ElementSpacing", "ElementSize")

    @property
    def oriented(self) -> bool:
        return self._has("space directions", "TransformMatrix", "Orientation", "Rotation")

    @property
    def is_colour(self) -> bool:
        return "color" in self.fields.get("kinds", "").lower()

    @property
    def lists_volumes(self) -> bool:
        """Whether what ITK reads as a vector is a sequence of scans."""
        return bool({"list", "time"} & set(self.fields.get("kinds", "").split()))

    @property
    def units(self) -> list[float]:
        """The mm in one unit of each axis of space."""
        names = re.findall(r'"([^"]*)"', self.fields.get("space units") or self.fields.get("units", ""))
        names = names[len(names) > 3 and not self.fields.get("kinds", "domain").startswith(("domain", "space")) :][:3]
        units = [next((mm for p, mm in _MM_PER_UNIT.items() if re.fullmatch(p, n.strip().lower())), 0) for n in names]
        if not all(units):
            raise InputError("gives its spacing in a unit that is not m, cm, mm or µm. Export it again, in mm.")
        return [*units, 1.0, 1.0, 1.0][:3]

    @property
    def segments(self) -> list[dict[str, str]]:
        """Those of a 3D Slicer segmentation, in order, each with fields such as `Name`, `Layer` and `LabelValue`."""
        found: dict[int, dict[str, str]] = {}
        for key, value in self.fields.items():
            if match := re.fullmatch(r"Segment(\d+)_(\w+)", key):
                found.setdefault(int(match[1]), {})[match[2]] = value
        return [found[n] for n in sorted(found)]

    def _has(self, *keys: str) -> bool:
        return any(re.search(r"[1-9]", self.fields.get(key, "")) for key in keys)
