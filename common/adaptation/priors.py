"""Priors: from the user or a priors file, else from the model's card, else from the subject's first prediction."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..data.subjects import read_json
from ..errors import InputError
from ..model.card import Classes, Structure
from ..moments import class_ratio
from ..settings import as_count, as_number, as_path
from .slices import Prior, Scan

FORM = "\"{'prostate': 1200}\""


def read_priors(priors: Mapping[Any, Any] | str | Path | None) -> Mapping[Any, Any]:
    """The setting as a mapping: by class, an area in mm² or what `tta-bundles priors` measured."""
    if isinstance(priors, str | Path):
        return read_json(as_path("priors", priors))
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must map classes to areas in mm², as in --priors {FORM}, but is {priors!r}.")
    return priors or {}


def known_priors(given: Mapping[Any, Any], card: Classes | None) -> dict[int, Prior]:
    """By output channel. Without a card, `given` is keyed by channel."""
    priors = {k: Prior(s, "model") for k, s in enumerate(card.structures if card else [], 1) if s.area_mm2}
    pixel = getattr(card, "spacing", 1e-3) ** 2
    for key, value in given.items():
        k = card.index(key) if card else as_count("a class in priors", key, least=1)
        measured = value if isinstance(value, Mapping) else {"area_mm2": value}
        area = as_number(f"the prior of {key} (mm²)", measured.get("area_mm2"), least=pixel)
        try:
            structure = replace(card.structures[k - 1] if card else Structure(k, ""), **{**measured, "area_mm2": area})
        except TypeError:
            raise InputError(f"the prior of {key} must be a number, or as `tta-bundles priors` writes it.") from None
        priors[k] = Prior(structure, "labels" if value is measured else "user")
    if grid := getattr(card, "grid", None):
        _check_fit(priors, grid[0] * grid[1] * pixel, overlapping=False)
    return priors


def prior_ratios(scan: Scan, masks: Tensor | None, *, overlapping: bool) -> tuple[Tensor, dict]:
    """The (K,) class ratios of a slice that holds every class, and a description of them for the report.

    Args:
        masks: the first prediction's hard masks; needed only where a class has no prior.
    """
    pixel = scan.spacing[1] * scan.spacing[2]
    whole = pixel * scan.slices.shape[2] * scan.slices.shape[3]
    _check_fit(scan.priors, whole, overlapping=overlapping)
    areas = {k: (prior.area, prior.source) for k, prior in sorted(scan.priors.items())}
    if masks is not None:
        if (highest := max(areas, default=0)) >= masks.shape[1]:
            raise InputError(f"priors names class {highest}, but the network has {masks.shape[1]} output channels.")
        # The largest slice, not the mean: a shifted network finds too little, and the loss shrinks it further.
        predicted = (whole * class_ratio(masks).amax(0)).clamp(min=pixel).tolist()
        areas = {k: areas.get(k, (area, "prediction")) for k, area in enumerate(predicted) if k}
    foreground = torch.tensor([area / whole for area, _ in areas.values()], device=scan.slices.device)
    cover = torch.amax if overlapping else torch.sum
    foreground /= (cover(foreground) / 0.99).clamp(min=1)  # classes that never share a slice can add up to over one
    described = {scan.name(k): {"area_mm2": round(area, 1), "source": source} for k, (area, source) in areas.items()}
    return torch.cat([1 - cover(foreground)[None], foreground]), described


def _check_fit(priors: dict[int, Prior], whole: float, *, overlapping: bool) -> None:
    typed = [prior.area for prior in priors.values() if prior.source == "user"]
    if (total := max(typed, default=0) if overlapping else sum(typed)) >= whole:
        raise InputError(
            f"the priors add up to {total:.0f} mm², and a whole slice has {whole:.0f}. "
            "Give each class's mean area on one slice in mm², not its volume."
        )
