"""`summary.csv` and `index.html` of an adaptation to a site. They name the scans, and hold no image."""

from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from .pages import is_foreign, write_page
from .tables import Table

FIGURES = ["share", "source_quality", "adapted_quality", "source_dice", "adapted_dice"]
SUMMARY = ["subject", "label_next", "role", *FIGURES, "error"]


@dataclass(frozen=True)
class Row:
    """The adapted model is the one that was returned or, on a scan that was kept back, else the one that was refused.

    Attributes:
        share: of the training windows.
        quality: by the model that was returned.
    """

    subject: str
    labelled: bool
    kept_back: bool
    share: float | None
    source_quality: float | None
    adapted_quality: float | None
    source_dice: float | None
    adapted_dice: float | None
    quality: float | None
    error: str

    @property
    def role(self) -> str:
        roles = {"failed": self.error, "kept back": self.kept_back, "labelled": self.labelled}
        return next((role for role, holds in roles.items() if holds), "unlabelled")


@dataclass(frozen=True)
class SiteReport:
    """`scores` are those of the source and of each round, on the scans that were kept back."""

    method: str
    rows: list[Row]
    scores: list[float]
    adapted: bool

    @property
    def kept(self) -> list[Row]:
        return [row for row in self.rows if row.kept_back]

    @property
    def ranking(self) -> list[Row]:
        """The unlabelled scans, with the one that the returned model does worst on first."""
        return sorted((r for r in self.rows if not (r.labelled or r.error)), key=lambda row: row.quality or 0)

    @property
    def figures(self) -> dict[str, Any]:
        """For the model's card, so with no name."""
        usable = [row for row in self.rows if not row.error]
        figures = {"adapted": self.adapted, "scans": len(usable), "labels": sum(row.labelled for row in usable)}
        if not (self.kept and self.scores[1:]):
            return figures
        measure = "dice" if self.kept[0].labelled else "quality"
        means = {key: fmean(vars(row)[f"{key}_{measure}"] for row in self.kept) for key in ("source", "adapted")}
        judged = {"kept_back": len(self.kept), "judged_by": measure, "rounds": self.scores[1:]}
        return figures | judged | {f"{key}_score": value for key, value in means.items()}

    @property
    def headline(self) -> str:
        if not self.kept:
            return f"The model was adapted by {self.method}, which does not check whether that helped."
        if len(self.scores) == 1:
            return "No mask was good enough to learn from, so these are the source's weights. Label a scan or two."
        figures, scans = self.figures, f"{len(self.kept)} scan{'s' * (len(self.kept) > 1)}"
        change = f"{figures['source_score']:.3f} to {figures['adapted_score']:.3f}"
        found = f"On the {scans} kept back, {figures['judged_by'].replace('dice', 'Dice')} went from {change}"
        return f"{found}." if self.adapted else f"{found}, which is no clear gain, so these are the source's weights."

    def write(self, folder: Path) -> None:
        places = {id(row): n for n, row in enumerate(self.ranking, 1)}
        rows = [asdict(row) | {"role": row.role, "label_next": places.get(id(row))} for row in self.rows]
        rows.sort(key=lambda row: row["label_next"] or len(places) + 1)
        Table(folder / "summary.csv", SUMMARY).write(rows)
        write_page(folder / "index.html", "site.html", report=self, rows=rows)


def foreign_file(folder: Path) -> Path | None:
    """One that a report would replace, and that is no earlier report."""
    table, page = Table(folder / "summary.csv", SUMMARY), folder / "index.html"
    if table.is_foreign():
        return table.path
    return page if is_foreign(page) or (page.exists() and not table.path.exists()) else None
