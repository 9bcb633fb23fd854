"""Join the files that are channels of one scan: nnU-Net's `case_0000`, and BraTS's `case_flair`."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..errors import InputError
from .io import read_volume
from .subjects import Entry

SEQUENCES = ["t1", "t1ce", "t2", "flair"]  # BraTS's, in the order that we train on them
MOST = 16  # channels; more files in a row are numbered patients
_SPELLINGS = {"t1n": "t1", "t1w": "t1", "t1c": "t1ce", "t1gd": "t1ce", "t2w": "t2", "t2f": "flair", "t2flair": "flair"}

Case = tuple[tuple[str, ...], str]  # folders and stem


def sequence(name: str) -> str:
    """One spelling for each."""
    plain = re.sub(r"[\W_]", "", name.lower())
    return _SPELLINGS.get(plain, plain)


def split_sequence(stem: str, known: Sequence[str] = SEQUENCES) -> tuple[str, str] | None:
    """The case and the sequence that a file's stem ends in, if it ends in a known one."""
    for cut in (0, *(separator.end() for separator in re.finditer(r"[-_. ]", stem))):
        if (end := sequence(stem[cut:])) in known:
            return stem[: max(cut - 1, 0)], end
    return None


def describe_channels(names: Sequence[str]) -> str:
    return f"{len(names)}" + f" ({', '.join(names)})" * all(names)


def join_channels(entries: list[Entry], wanted: Sequence[str], declared: Sequence[str] = ()) -> list[Entry]:
    """A case with a wrong or missing channel becomes an entry with an error that names it.

    Args:
        wanted: the names of the model's channels; empty strings where it records none.
        declared: those of the data set's numbered channels, where it names them.
    """
    names, others = [sequence(name) for name in wanted], []
    numbered: dict[Case, dict[int, Entry]] = defaultdict(dict)
    named: dict[Case, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        number = re.fullmatch(r"(.+)_(\d{4})", entry.stem)
        split = len(wanted) > 1 and entry.stem and split_sequence(entry.stem, [*filter(None, names), *SEQUENCES])
        if number and int(number[2]) not in numbered[entry.folders, number[1]]:
            numbered[entry.folders, number[1]][int(number[2])] = entry
        elif split and split[1] not in named[entry.folders, split[0]]:
            named[entry.folders, split[0]][split[1]] = entry
        else:
            others.append(entry)
    parts: list[dict] = [*numbered.values(), *named.values()]
    if len(wanted) > 1 and parts:
        with contextlib.suppress(InputError, OSError):
            first = next(iter(parts[0].values()))
            if len(read_volume(first.files).voxels) == len(wanted):  # each file has all its channels
                return entries
    for (_, stem), channels in numbered.items():
        if _are_channels(stem, sorted(channels), len(wanted), len(declared), len(numbered)):
            others.append(_by_number(stem, channels, wanted, declared))
        else:
            others += _apart(list(channels.values()), doubtful=0 in channels and 1 < len(channels) <= 4)
    return others + [_by_name(stem, channels, wanted) for (_, stem), channels in named.items()]


def stored_channels(entries: list[Entry], declared: Sequence[str], labelled: set[str]) -> list[str]:
    """For a model that is yet to be trained, the channels of most of the `labelled` cases."""
    cases: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        number, split = re.fullmatch(r"(.+)_(\d{4})", entry.stem), split_sequence(entry.stem)
        if entry.name() not in labelled and (found := number.groups() if number else split):
            cases[entry.name(found[0])].append(found[1])
    usual = max(sorted(cases.values(), key=len, reverse=True), key=list(cases.values()).count, default=[])
    if usual and usual[0] in SEQUENCES:
        return [name for name in SEQUENCES if name in usual]
    return list(declared) if usual and declared else [""] * max(len(usual), 1)


def _are_channels(stem: str, numbers: list[int], wanted: int, declared: int, cases: int) -> bool:
    """`scan_0000` and `scan_0001` may be two patients. nnU-Net's cases have a number of their own, and company."""
    if wanted > 1 or numbers == [0]:
        return numbers[-1] < MOST
    return numbers[-1] < MOST and (declared > 1 or (numbers[0] == 0 and cases > 1 and stem[-1].isdigit()))


def _apart(entries: list[Entry], *, doubtful: bool) -> list[Entry]:
    note = "Files numbered from _0000 were taken for separate scans, as the model takes one channel. Check that."
    return [replace(entry, notes=[note] * doubtful) for entry in entries]


def _by_number(stem: str, channels: dict[int, Entry], wanted: Sequence[str], declared: Sequence[str]) -> Entry:
    theirs, ours = [sequence(name) for name in declared], [sequence(name) for name in wanted]
    by_name = len(set(ours)) == len(ours) and all(theirs.count(name) == 1 for name in ours)
    order = [theirs.index(name) for name in ours] if by_name else list(range(len(wanted)))
    problem, first = "", next(iter(channels.values()))
    for n, name in zip(order, wanted, strict=True):
        if n not in channels:
            problem = problem or f"lacks the channel '{stem}_{n:04d}'{f' ({name})' * bool(name)}. Add it"
    if not problem and (extra := set(channels) - set(order) - set(range(len(declared) * by_name))):
        name = channels[min(extra)].files[0].name
        problem = f"has the channel '{name}', and the model takes {describe_channels(wanted)}. Remove it"
    return _joined(stem, [channels[n] for n in order if n in channels] or [first], problem)


def _by_name(stem: str, channels: dict[str, Entry], wanted: Sequence[str]) -> Entry:
    names, problem = [sequence(name) for name in wanted], ""
    if len(set(names)) < len(names) or not (all(names) and set(names) & {*channels, *SEQUENCES}):
        problem = (
            f"has a file for each of {', '.join(channels)}, and the model does not record which of its {len(wanted)} "
            "channels is which. End their names in _0000, _0001 and so on, in the model's order"
        )
    elif missing := [name for name in wanted if sequence(name) not in channels]:
        problem = f"lacks the channel {missing[0]}: the model takes {describe_channels(wanted)}. Add it"
    return _joined(stem, list(channels.values()) if problem else [channels[name] for name in names], problem)


def _joined(stem: str, channels: list[Entry], problem: str) -> Entry:
    first = channels[0]
    error = next(filter(None, (e.error for e in channels)), problem and f"'{first.files[0].parent / stem}' {problem}.")
    folders = first.folders if first.folders or stem else (first.files[0].parent.resolve().name,)
    stem = "" if folders[-1:] == (stem,) else stem
    return Entry(folders, stem, [file for entry in channels for file in entry.files], (first.stem,), error=error)
