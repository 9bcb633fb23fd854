"""Read slice-range tags from a CSV file: `subject,class,first_slice,last_slice`."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..settings import suggest
from .classes import Classes
from .formats import extension

COLUMNS = ["subject", "class", "first_slice", "last_slice"]

Ranges = dict[str, list[list[int]]]  # by class name, inclusive [first, last] pairs; none for an absent class


def read_tags(path: Path, subjects: Sequence[str], card: Classes) -> dict[str, Ranges]:
    """The ranges of each subject that has rows."""
    names = {name.casefold(): name for name in subjects}
    tags: dict[str, Ranges] = {}
    for line, (subject, structure, first, last) in _rows(path):
        try:
            key = unicodedata.normalize("NFC", subject).casefold()
            name = names.get(key) or names.get(key := key.removesuffix(extension(key)))
            name = name or names.get(key.removesuffix("_0000"))
            if name is None:
                raise InputError(f"dataset_dir has no subject '{subject}'.{suggest(subject, subjects)}")
            structure = card.structures[card.index(structure) - 1].name
            span = _span(first, last)
            earlier = tags.setdefault(name, {}).get(structure)
            if earlier is not None and bool(earlier) != bool(span):
                raise InputError(f"{structure} is marked both absent and present in '{name}'. Remove one row.")
            tags[name][structure] = (earlier or []) + span
        except InputError as error:
            raise InputError(f"'{path}', line {line}: {error}") from None
    if not tags:
        raise InputError(f"'{path}' has no rows of tags. Add some, or pass --tags estimated.")
    return tags


def _span(first: str, last: str) -> list[list[int]]:
    if first == last == "":
        return []
    if not all(re.fullmatch(r"\+?\d+([.,]0{1,2})?", end) for end in (first, last)):
        raise InputError(f"slices must be two whole numbers from 0, or both empty, but are '{first}' and '{last}'.")
    span = [int(re.split("[.,]", end)[0]) for end in (first, last)]
    if span[0] > span[1]:
        raise InputError(f"first_slice {span[0]} is after last_slice {span[1]}. Swap them.")
    return [span]


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    """Line number and the four cells of each row under the header, which also shows the delimiter."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"'{path}' is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        for start, (_, cells) in enumerate(rows, 1):
            header = [re.sub(r"[\s-]+", "_", cell.lower()) for cell in cells]
            if all(header.count(column) == 1 for column in COLUMNS):
                places = [header.index(column) for column in COLUMNS]
                return [(line, [(row + [""] * len(header))[i] for i in places]) for line, row in rows[start:]]
    raise InputError(f"'{path}' has no header row with all of the columns {','.join(COLUMNS)}. Add what is missing.")
