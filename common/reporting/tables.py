"""CSV tables with a row or more per subject, which grow as more subjects are run into the same folder."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import atomic

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: Sequence[str]

    def is_foreign(self) -> bool:
        """Whether the file is there, and is not a table with these columns."""
        return self.path.exists() and self.path.read_bytes().splitlines()[:1] != [",".join(self.columns).encode()]

    def read(self) -> list[dict[str, Any]]:
        if not self.path.exists() or self.is_foreign():
            return []
        with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            return list(csv.DictReader(file))

    def write(self, rows: Iterable[Mapping[str, Any]]) -> None:
        with atomic(self.path) as path, path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(self.columns)
            writer.writerows([_cell(row.get(column, "")) for column in self.columns] for row in rows)

    def update(self, rows: Iterable[Mapping[str, Any]], subjects: Iterable[str]) -> None:
        """Put `rows` in the place of whatever rows these subjects had."""
        replaced = {_cell(subject) for subject in subjects}
        self.write([*(row for row in self.read() if row["subject"] not in replaced), *rows])


def as_text(cell: str) -> str:
    """A cell's text without the guard against formulas."""
    return cell.removeprefix("'") if cell[1:].startswith(_FORMULA_STARTS) else cell


def _cell(value: Any) -> Any:
    """Numbers to six digits, and text that a spreadsheet will not run as a formula."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
