"""One row on one cohort, read back from the bundle's own tables, and statistics over such results."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...reporting.cohort_tables import SUMMARY
from ...reporting.scores import METRICS
from ...reporting.tables import Table, as_text

HARM = 3.0  # Dice points
RESAMPLES = 2000


@dataclass(frozen=True)
class Result:
    """Arrays have a row per subject, by name. NaN is a value that is undefined.

    Attributes:
        scores: `dice` in percent, `asd` and `hd`, with a column per class. A failed subject scores 0 Dice.
    """

    folder: Path
    classes: list[str]
    scores: dict[str, np.ndarray]
    seconds: np.ndarray
    quality: np.ndarray
    warned: np.ndarray
    failed: int
    given: Sequence[str] = ()

    @property
    def dice(self) -> np.ndarray:
        """Each subject's mean over its classes."""
        return mean(self.scores["dice"], 1)


def read_result(folder: Path, subjects: list[str], unit: str) -> Result:
    """Of these subjects alone: the folder may hold others, which have since left the cohort."""
    by_name = {as_text(row["subject"]): row for row in Table(folder / "summary.csv", SUMMARY).read()}
    summary = [by_name[name] for name in subjects]
    for row in summary:
        if row["error"] and row["status"] != "failed":
            raise InputError(f"{row['subject']} was {row['error']}")
    cells = {(row["subject"], row["class"]): row for row in Table(folder / "metrics.csv", METRICS).read()}
    classes = list(dict.fromkeys(name for _, name in cells))
    scores = {
        score: np.array([[float(cells[row["subject"], name][column] or "nan") for name in classes] for row in summary])
        for score, column in {"dice": "dice", "asd": f"asd_{unit}", "hd": f"hd_{unit}"}.items()
    }
    failed = np.array([row["status"] == "failed" for row in summary])
    scores["dice"] = np.where(failed[:, None], 0, 100 * scores["dice"])
    seconds, quality = (np.array([float(row[key] or "nan") for row in summary]) for key in ("seconds", "quality"))
    warned = np.array([bool(row["warnings"] or row["error"]) for row in summary])
    return Result(folder, [as_text(name) for name in classes], scores, seconds, quality, warned, int(failed.sum()))


def mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Over the defined values; NaN where there is none."""
    return np.ma.filled(np.ma.masked_invalid(values).mean(axis), np.nan)


def interval(cohorts: Sequence[np.ndarray]) -> np.ndarray:
    """The 95 % percentile bootstrap interval of the mean of the cohorts' means, resampling subjects within each."""
    rng, defined = np.random.default_rng(0), [values[np.isfinite(values)] for values in cohorts]
    if min(map(len, defined)) < 2:
        return np.full(2, np.nan)
    means = [rng.choice(values, (RESAMPLES, len(values))).mean(1) for values in defined]
    return np.percentile(np.mean(means, 0), (2.5, 97.5))


def losses(result: Result, baseline: Result) -> np.ndarray:
    """The Dice points that each subject lost."""
    return baseline.dice - result.dice
