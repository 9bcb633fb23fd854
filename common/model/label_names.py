"""The classes of a third party's network, from its metadata's `channel_def`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..settings import as_count
from .card import Structure, class_index


def name_outputs(channel_def: Mapping[str, str], channels: int, *, sigmoid: bool) -> list[Structure]:
    """The foreground classes in channel order. Their codes are `channel_def`'s keys, unless one of those is 0."""
    named = sorted((int(key), name) for key, name in channel_def.items() if key.isdigit())
    foreground = [(key, name) for key, name in named if name.strip().lower() != "background"]
    has_background = not sigmoid or len(foreground) < len(named) == channels > 1
    if (count := channels - has_background) < 1:
        raise InputError("its number of outputs is unknown. Its metadata.json needs a `channel_def` for its output.")
    foreground = foreground[1:] if len(foreground) == count + 1 and has_background else foreground
    if len(foreground) != count or len({name for _, name in foreground}) < count:
        return [Structure(code, f"label {code}") for code in range(1, count + 1)]
    return [Structure(key + (foreground[0][0] == 0), name) for key, name in foreground]


def recode(structures: list[Structure], label_codes: Mapping[str, Any] | None) -> list[Structure]:
    """Give classes the user's codes. One that holds others is written with the code that is its alone."""
    if not isinstance(label_codes, Mapping | None):
        raise InputError(f"label_codes must be like \"{{'tumor': [1, 2], 'core': 1}}\", but is {label_codes!r}.")
    parts = [{structure.code} for structure in structures]
    for name, given in (label_codes or {}).items():
        listed = given if isinstance(given, list | tuple) else [given]
        parts[class_index(structures, name) - 1] = {as_count(f"a code of {name}", code, least=1) for code in listed}
    recoded: list[Structure] = []
    for structure, codes in zip(structures, parts, strict=True):
        own = codes.difference(*(other for other in parts if other is not codes and other <= codes))
        if len(own) != 1 or own & {s.code for s in recoded}:
            raise InputError(f"label_codes must leave {structure.name} one code of its own, but leaves {sorted(own)}.")
        recoded.append(replace(structure, code=min(own), holds=sorted(codes - own)))
    return recoded
