"""Lay results out as blocks of text and cells, which the Markdown and the page both show, and as rows of a CSV."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy.stats import spearmanr

from .experiment import Experiment, Section
from .results import HARM, Result, interval, losses, mean

Results = dict[str, dict[str, Result]]  # by row, then by cohort

CSV = ["table", "method", "given", "cohort", "class", "subjects", "failed", "dice", "dice_low", "dice_high"]
CSV += ["asd", "hd", "unit", "without_distances", "harmed", "seconds"]
LEGEND = (
    "Dice is in percent, with 95 % bootstrap intervals over subjects in brackets. Given is what a row had of the "
    f"target beyond the scan. Harmed is the share of subjects that lose over {HARM:g} Dice points against the "
    "unadapted model. Seconds are per subject, without file I/O. A failed subject scores 0."
)


@dataclass(frozen=True)
class Cell:
    text: str
    link: str | None = None
    bar: float | None = None


@dataclass(frozen=True)
class Block:
    """The first two columns are text, and the others numbers."""

    title: str = ""
    text: str = ""
    level: int = 2
    columns: list[str] = field(default_factory=list)
    rows: list[list[Cell]] = field(default_factory=list)


@dataclass(frozen=True)
class Tables:
    """The tables of one section of an experiment."""

    experiment: Experiment
    section: Section
    results: Results

    def blocks(self) -> Iterator[Block]:
        cohorts = self.experiment.select(self.section.cohorts)
        if len(cohorts) == 1 and self.section.detail:
            yield self._detail(cohorts[0], self.section.title or cohorts[0], self.section.text, 2)
        else:
            yield self._summary(cohorts)
        if self.section.harm:
            yield self._harm(self.experiment.select(self.section.harm))
        if len(cohorts) > 1 and self.section.detail:
            yield from (self._detail(cohort, cohort, "", 3) for cohort in cohorts)

    def csv_rows(self) -> Iterator[dict[str, Any]]:
        for row, results in self.results.items():
            for cohort, result in results.items():
                shared = {"table": self.section.title, "method": row, "given": _given([result]), "cohort": cohort}
                shared |= {"unit": self.experiment.cohorts[cohort].unit}
                whole = {"harmed": _share(self._losses(row, [cohort])), "seconds": float(mean(result.seconds))}
                for k, name in [*enumerate(result.classes), (None, "mean")]:
                    scores = {key: mean(v, 1) if k is None else v[:, k] for key, v in result.scores.items()}
                    numbers = {key: float(mean(values)) for key, values in scores.items()}
                    numbers |= dict(zip(("dice_low", "dice_high"), interval([scores["dice"]]).tolist(), strict=True))
                    numbers |= whole if k is None else {}
                    counts = {"subjects": len(result.dice), "failed": result.failed}
                    counts |= {"without_distances": int(np.isnan(scores["asd"]).sum())}
                    yield shared | {"class": name} | counts | {key: v for key, v in numbers.items() if np.isfinite(v)}

    def _summary(self, cohorts: list[str]) -> Block:
        """A column per cohort, and one per group after its last."""
        columns: dict[str, list[str]] = {}
        for cohort in cohorts:
            columns[cohort] = [cohort]
            group = self.experiment.cohorts[cohort].group
            if group and len(members := self.experiment.select([group])) > 1 and set(members) <= columns.keys():
                columns[f"{group} mean"] = members
        if self.section.groups:
            pooled = {cohort for names in columns.values() if len(names) > 1 for cohort in names}
            columns = {title: names for title, names in columns.items() if title not in pooled}
        rows = [
            [Cell(row), Cell(_given(list(results.values())))]
            + [
                _dice([results[c] for c in names]) if set(names) <= results.keys() else Cell("")
                for names in columns.values()
            ]
            + [Cell(_number(100 * _share(self._losses(row, cohorts)), "{:.0f} %")), _seconds(list(results.values()))]
            for row, results in self.results.items()
        ]
        return Block(self.section.title, self.section.text, 2, ["Method", "Given", *columns, "Harmed", "Seconds"], rows)

    def _detail(self, cohort: str, title: str, text: str, level: int) -> Block:
        results = {row: results[cohort] for row, results in self.results.items() if cohort in results}
        classes = list(dict.fromkeys(name for result in results.values() for name in result.classes))
        classes, unit, rows = classes * (len(classes) > 1), self.experiment.cohorts[cohort].unit, []
        for row, result in results.items():
            by_class = dict(zip(result.classes, np.transpose([mean(v) for v in result.scores.values()]), strict=True))
            empty = int((np.isnan(result.scores["asd"]) & np.isfinite(result.scores["dice"])).sum())
            distances = [
                _number(mean(mean(result.scores[key], 1))) + f" ({empty} empty)" * bool(empty) for key in ("asd", "hd")
            ]
            rows.append(
                [Cell(row, _link(result)), Cell(_given([result])), _dice([result], alone=True), *map(Cell, distances)]
                + [Cell(" / ".join(map(_number, by_class.get(name, [])))) for name in classes]
                + [Cell(_number(100 * _share(self._losses(row, [cohort])), "{:.0f} %")), _seconds([result])]
            )
        count = len(next(iter(results.values())).dice) if results else 0
        text += f"\n\n{count} subjects." + " Each class gives Dice / ASD / HD." * bool(classes)
        return Block(
            title,
            text.strip(),
            level,
            ["Method", "Given", "Dice", f"ASD ({unit})", f"HD ({unit})", *classes, "Harmed", "Seconds"],
            rows,
        )

    def _harm(self, cohorts: list[str]) -> Block:
        rows = []
        for row, results in self.results.items():
            if not (chosen := [results[cohort] for cohort in cohorts if cohort in results]):
                continue
            lost = self._losses(row, cohorts)
            quality, dice, warned = (
                np.concatenate([getattr(r, key) for r in chosen]) for key in ("quality", "dice", "warned")
            )
            texts = [f"{(lost > HARM).sum()} of {len(lost)}", _number(np.nanmax([0, *lost]))]
            texts.append(_number(mean(np.abs(quality - dice / 100)), "{:.3f}"))
            texts.append(_number(spearmanr(quality, dice, nan_policy="omit").statistic, "{:.2f}"))
            texts += [f"{warned[among].sum()} of {among.sum()}" for among in (dice < 70, dice > 85)]
            rows.append([Cell(text) for text in (row, _given(chosen), *texts)])
        text = (
            f"Over those of {', '.join(cohorts)} that a row was run on. Error is the mean distance of quality from "
            "Dice, and ρ is Spearman's between them."
        )
        columns = [
            "Method",
            "Given",
            "Harmed",
            "Worst loss",
            "Error",
            "ρ",
            "Warned, of masks below 70",
            "Warned, above 85",
        ]
        return Block("Harm and quality", text, 3, columns, rows)

    def _losses(self, row: str, cohorts: list[str]) -> np.ndarray:
        baseline = self.results[self.section.rows[row].get("baseline", next(iter(self.results)))]
        both = [cohort for cohort in cohorts if cohort in baseline and cohort in self.results[row]]
        return np.concatenate([[], *(losses(self.results[row][cohort], baseline[cohort]) for cohort in both)])


def _number(value: Any, form: str = "{:.1f}") -> str:
    return form.format(float(value)) if np.isfinite(value) else "–"


def _share(lost: np.ndarray) -> float:
    return float(np.mean(lost > HARM)) if len(lost) else np.nan


def _given(results: list[Result]) -> str:
    return ", ".join(dict.fromkeys(text for result in results for text in result.given)) or "nothing"


def _link(result: Result) -> str | None:
    return f"runs/{quote(result.folder.name)}/index.html" if (result.folder / "index.html").exists() else None


def _dice(results: list[Result], *, alone: bool = False) -> Cell:
    value, (low, high) = np.mean([mean(r.dice) for r in results]), interval([r.dice for r in results])
    text = _number(value) + (f" [{low:.1f}, {high:.1f}]" if (alone or len(results) > 1) and np.isfinite(low) else "")
    text += f" ({failed} failed)" if (failed := sum(result.failed for result in results)) else ""
    return Cell(text, _link(results[0]) if len(results) == 1 and not alone else None, float(value) if alone else None)


def _seconds(results: list[Result]) -> Cell:
    return Cell(_number(mean(np.concatenate([[np.nan], *(result.seconds for result in results)])), "{:.2f}"))
