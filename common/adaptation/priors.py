"""Class-size priors: from the user, else from the model's card, else from the subject's first prediction."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..model.card import Card
from ..moments import class_ratio
from ..settings import as_count, as_number
from .slices import Scan

FORM = "\"{'prostate': 1200}\""


def known_areas(priors: Mapping[Any, Any] | None, card: Card | None) -> dict[int, tuple[float, str]]:
    """By output channel, the area in mm² and its source. Without a card, `priors` is keyed by channel."""
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must map classes to areas in mm², as in --priors {FORM}, but is {priors!r}.")
    areas = {k: (s.area_mm2, "model") for k, s in enumerate(card.structures if card else [], 1)}
    for key, value in (priors or {}).items():
        k = card.index(key) if card else as_count("a class in priors", key, least=1)
        areas[k] = as_number(f"the prior of {key} (mm²)", value, least=card.spacing**2 if card else 1e-6), "user"
    if card:
        _check_fit(areas, card.grid[0] * card.grid[1] * card.spacing**2)
    return areas


def prior_ratios(areas: dict[int, tuple[float, str]], scan: Scan, masks: Tensor | None) -> tuple[Tensor, dict]:
    """The (K,) class ratios of a slice that holds every class, and a description of them for the report.

    Args:
        masks: the first prediction's hard masks; needed only for a network without a card.
    """
    pixel = scan.spacing[1] * scan.spacing[2]
    whole = pixel * scan.slices.shape[2] * scan.slices.shape[3]
    if masks is not None and scan.card is None:
        if (highest := max(areas, default=0)) >= masks.shape[1]:
            raise InputError(f"priors names class {highest}, but the network has {masks.shape[1]} output channels.")
        ratios = class_ratio(masks)
        predicted = (whole * ratios.sum(0) / ratios.count_nonzero(0).clamp(min=1)).clamp(min=pixel).tolist()
        areas = {k: areas.get(k, (area, "prediction")) for k, area in enumerate(predicted) if k}
    _check_fit(areas, whole)
    foreground = torch.tensor([area / whole for area, _ in areas.values()], device=scan.slices.device)
    foreground /= (foreground.sum() / 0.99).clamp(min=1)  # classes that never share a slice can add up to more than one
    described = {scan.name(k): {"area_mm2": round(area, 1), "source": source} for k, (area, source) in areas.items()}
    return torch.cat([1 - foreground.sum(0, keepdim=True), foreground]), described


def _check_fit(areas: dict[int, tuple[float, str]], whole: float) -> None:
    if (total := sum(area for area, source in areas.values() if source == "user")) >= whole:
        raise InputError(
            f"the priors add up to {total:.0f} mm², and a whole slice has {whole:.0f}. "
            "Give each class's mean area on one slice in mm², not its volume."
        )
