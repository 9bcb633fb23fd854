"""Check settings as they arrive from YAML or the command line, where `false` and `1e-3` are strings."""

import difflib
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch

from .errors import InputError

T = TypeVar("T")

PATH_SETTINGS = frozenset(
    {"dataset_dir", "output_dir", "labels_dir", "checkpoint", "source_bundle", "source_overrides", "priors", "tags"}
)
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def suggest(value: object, options: Iterable[str]) -> str:
    """A "did you mean" sentence with a leading space, or nothing when no option is close."""
    close = difflib.get_close_matches(str(value), list(options), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def as_choice(name: str, value: object, options: Mapping[str, T]) -> T:
    """The option that `value` names, in any letter case."""
    for key, option in options.items():
        if key.lower() == str(value).lower():
            return option
    raise InputError(f"{name} must be one of {', '.join(options)}, but is {value!r}.{suggest(value, options)}")


def as_flag(name: str, value: object) -> bool:
    return as_choice(name, value, _FLAGS)


def as_number(name: str, value: Any, *, least: float = 0.0, most: float = math.inf) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if isinstance(value, bool) or not (math.isfinite(number) and least <= number <= most):
        bounds = f"at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be a number, {bounds}, but is {value!r}.")
    return number


def as_count(name: str, value: Any, *, least: int = 0) -> int:
    number = as_number(name, value, least=least)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number, but is {value!r}.")
    return int(number)


def as_path(name: str, value: object, *, exists: bool = True) -> Path:
    if value is None or value == "" or isinstance(value, bool):
        raise InputError(f"{name} is not set. Pass --{name} PATH.")
    path = Path(str(value))
    if not path.exists():
        path = Path(os.path.expanduser(path))  # noqa: PTH111 - Path's own fails on `~site`, which names no user
    if not (path.exists() or isinstance(value, Path)):  # MONAI's parser rewrites every "#" in a text as "::"
        path = Path(str(path).replace("::", "#"))
    if exists and not path.exists():
        raise InputError(f"{name} '{path}' does not exist (looked in {path.absolute().parent}). Check the path.")
    return path


def as_output_dir(value: object) -> Path:
    path = as_path("output_dir", value, exists=False)
    if file := next((p for p in (path, *path.parents) if p.is_file()), None):
        raise InputError(f"output_dir must be a folder, but '{file}' is a file. Choose another output_dir.")
    return path


def as_device(device: object) -> torch.device:
    """The device that the setting names; `auto` is CUDA when present. The ranks of `torchrun` share out the GPUs."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and "LOCAL_RANK" in os.environ:
        device = f"cuda:{int(os.environ['LOCAL_RANK']) % max(torch.cuda.device_count(), 1)}"
    if not re.fullmatch(r"(cpu|cuda|mps)(:\d{1,2})?", str(device)):
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, but is {device!r}.")
    count = torch.get_device_module(found := torch.device(str(device))).device_count()
    if found.type != "cpu" and (found.index or 0) >= count:
        raise InputError(f"device is '{device}', but torch sees {count} such GPUs. Pass --device cpu.")
    return found
