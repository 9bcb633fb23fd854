"""The classes of a bundle's network: named by its metadata, and coded by its post-processing or by the user."""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...data.classes import Structure, class_index
from ...errors import InputError
from ...settings import as_count

BRATS = {1: [4], 2: [1, 4], 4: []}  # the codes of its tumor core, whole tumor and enhancing tumor, and what each holds


def foreground_names(channel_def: Mapping[str, str], channels: int, *, sigmoid: bool) -> tuple[int, dict[int, str]]:
    """The number of foreground classes, and their names by `channel_def`'s keys; none if those do not fit."""
    named = sorted((int(key), name) for key, name in channel_def.items() if key.isdigit())
    foreground = [(key, name) for key, name in named if name.strip().lower() != "background"]
    has_background = not sigmoid or len(foreground) < len(named) == channels > 1
    if (count := channels - has_background) < 1:
        raise InputError("its number of outputs is unknown. Its metadata.json needs a `channel_def` for its output.")
    foreground = foreground[1:] if len(foreground) == count + 1 and has_background else foreground
    fits = len({name for _, name in foreground}) == len(foreground) == count
    return count, dict(foreground) if fits else {}


def name_outputs(names: dict[int, str], written: list[int], *, sigmoid: bool) -> list[Structure]:
    """In channel order, given the value that post-processing writes for each class; 0 for one that it drops."""
    if written == list(range(1, len(written) + 1)):  # it has no codes of its own, so those of `channel_def` hold
        codes = [key + (0 in names) for key in names] or written
    else:
        unused = (code for code in itertools.count(1) if code not in written)
        codes = [code or next(unused) for code in written]
    ordered = [names[code] for code in codes] if set(codes) == names.keys() else list(names.values())
    holds = BRATS if sigmoid and codes == list(BRATS) else {}
    return [
        Structure(code, ordered[n] if ordered else f"label {code}", holds=holds.get(code, []))
        for n, code in enumerate(codes)
    ]


def recode(structures: list[Structure], label_codes: Mapping[str, Any] | None) -> list[Structure]:
    """Give classes the user's codes. One that holds others is written with the code that is its alone."""
    if not isinstance(label_codes, Mapping | None):
        raise InputError(f"label_codes must be like \"{{'tumor': [1, 2], 'core': 1}}\", but is {label_codes!r}.")
    if not label_codes:
        return structures
    parts = [set(structure.values) for structure in structures]
    for name, given in label_codes.items():
        listed = given if isinstance(given, list | tuple) else [given]
        parts[class_index(structures, name) - 1] = {as_count(f"a code of {name}", code, least=1) for code in listed}
    recoded: list[Structure] = []
    for structure, codes in zip(structures, parts, strict=True):
        own = codes.difference(*(other for other in parts if other is not codes and other <= codes))
        if len(own) != 1 or own & {s.code for s in recoded}:
            raise InputError(f"label_codes must leave {structure.name} one code of its own, but leaves {sorted(own)}.")
        recoded.append(replace(structure, code=min(own), holds=sorted(codes - own)))
    return recoded
