"""What is known of each class's shape: from the user or a priors file, else from the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data.classes import Structure, class_index
from ..data.description import read_json
from ..errors import InputError
from ..settings import as_number, as_path

FORM = "\"{'prostate': 1200}\""


@dataclass(frozen=True)
class Prior:
    """A class, and where its shape is known from: the `model`, the `user`, or a folder of `labels`."""

    structure: Structure
    source: str


def read_priors(priors: Mapping[Any, Any] | str | Path | None) -> Mapping[Any, Any]:
    """The setting as a mapping: by class, an area in mm² or what `tta-bundles priors` measured."""
    if isinstance(priors, str | Path):
        return read_json(as_path("priors", priors))
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must map classes to areas in mm², as in --priors {FORM}, but is {priors!r}.")
    return priors or {}


def known_priors(given: Mapping[Any, Any], structures: Sequence[Structure]) -> dict[int, Prior]:
    """By class, from 1."""
    priors = {k: Prior(structure, "model") for k, structure in enumerate(structures, 1)}
    for key, value in given.items():
        k = class_index(structures, key)
        measured = value if isinstance(value, Mapping) else {"area_mm2": value}
        area = as_number(f"the prior of {key} (mm²)", measured.get("area_mm2", structures[k - 1].area_mm2), least=1e-6)
        try:
            structure = replace(structures[k - 1], **{**measured, "area_mm2": area})
        except TypeError:
            raise InputError(f"the prior of {key} must be a number, or as `tta-bundles priors` writes it.") from None
        priors[k] = Prior(structure, "labels" if value is measured else "user")
    return priors


def check_areas(priors: Mapping[int, Prior], *, pixel: float, whole: float, overlapping: bool) -> None:
    """Refuse typed areas that cannot be those of one slice, whose pixels and whole area are given in mm²."""
    typed = {p.structure.name: p.structure.area_mm2 or 0 for p in priors.values() if p.source == "user"}
    for name, area in typed.items():
        as_number(f"the prior of {name} (mm²)", area, least=pixel)
    if (total := max(typed.values(), default=0) if overlapping else sum(typed.values())) >= whole:
        raise InputError(
            f"the priors add up to {total:.0f} mm², and a whole slice has {whole:.0f}. "
            "Give each class's mean area on one slice in mm², not its volume."
        )
