"""The tables and the page that sum up an output folder."""

from pathlib import Path
from typing import Any

from ..data.classes import Classes
from ..errors import InputError, describe
from .cohort_page import write_cohort_page
from .pages import is_foreign
from .scores import MEANS, METRICS, means, score_subject
from .subject_files import SubjectFiles
from .tables import Table

SUMMARY = ["subject", "status", "method", "tags", "seconds", "steps", "quality", "warnings", "error"]


class CohortTables:
    """`scored` is whether this run has labels."""

    def __init__(self, folder: Path, *, scored: bool, html: bool) -> None:
        self.scored, self.html, self.page = scored, html, folder / "index.html"
        self.summary = Table(folder / "summary.csv", SUMMARY)
        self.metrics = Table(folder / "metrics.csv", METRICS)
        self.means = Table(folder / "metrics_summary.csv", MEANS)

    def foreign(self) -> Path | None:
        """A file that this run would replace, and that is not in the form in which we write it."""
        tables = (self.summary, self.metrics, self.means) if self.scored else (self.summary,)
        return (
            self.page if self.html and is_foreign(self.page) else next((t.path for t in tables if t.is_foreign()), None)
        )

    def row(self, files: SubjectFiles, outcome: dict[str, str], classes: Classes) -> dict[str, Any]:
        """A subject's row of the summary, with its rows of metrics as `scores`."""
        name, report = files.subject["subject"], {} if outcome["status"] == "failed" else files.read_report()
        row = {column: report.get(column, "") for column in SUMMARY} | outcome | {"subject": name}
        row |= {"status": "edited", "quality": ""} if report.get("edited") else {}
        row["tags"] = " ".join(sorted({tags["source"] for tags in report.get("tags", {}).values()}))
        unscored = row["status"] if row["status"] in ("failed", "edited") else ""
        scores = [{"class": s.name, "note": unscored or "failed"} for s in classes.structures if self.scored]
        if self.scored and not unscored:
            try:
                scores = score_subject(files.volume_path("pred"), files.subject, classes)
            except (InputError, MemoryError, OSError) as error:
                row["error"] = f"segmented, but not scored: {describe(error)}"
        return row | {"warnings": " ".join(row["warnings"]), "scores": [{"subject": name} | s for s in scores]}

    def write(self, rows: list[dict[str, Any]]) -> None:
        self.summary.update(rows, [row["subject"] for row in rows])
        if self.scored or self.metrics.read():  # with no labels, this drops the scores of masks that have changed
            changed = [row["subject"] for row in rows if self.scored or row["status"] in ("done", "edited")]
            self.metrics.update([score for row in rows for score in row["scores"]], changed)
        if self.scored or self.means.read():
            self.means.write(averages := means(self.metrics))
            if self.scored and "dice" in (mean := averages[-1]):
                notes = f" ({mean['left_out']})" if mean["left_out"] else ""
                print(f"Mean Dice {mean['dice']:.3f} over {mean['rows_in_dice']} of {mean['rows']} rows{notes}")
        if self.html:
            write_cohort_page(self.page, self.summary, self.metrics)
        elif any(row["status"] in ("done", "edited") for row in rows) and not is_foreign(self.page):
            self.page.unlink(missing_ok=True)  # it would show masks that are gone
