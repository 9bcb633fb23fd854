"""`index.html` of an inference run, made from the tables, reports and previews in its folder."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from .pages import write_page
from .subject_files import SubjectFiles
from .tables import Table, as_text

SHOWN_APART = {
    "subject",
    "method",
    "quality",
    "classes",
    "warnings",
    "trace",
    "volumes_ml",
    "frames",
    "unedited",
    "changes",
}


def write_cohort_page(path: Path, summary: Table, metrics: Table) -> None:
    """The least trustworthy subjects come first: failures, then those with a warning, then by quality."""
    dice: dict[str, list[float]] = defaultdict(list)
    for row in metrics.read():
        dice[row["subject"]] += [float(row["dice"])] if row["dice"] else []
    subjects: list[dict[str, Any]] = []
    for row in summary.read():
        files, failed = SubjectFiles(path.parent, {"subject": as_text(row["subject"])}), row["status"] == "failed"
        report = {} if failed else files.read_report()
        subjects.append(
            {
                "name": as_text(row["subject"]),
                "error": as_text(row["error"]),
                "dice": fmean(dice[row["subject"]]) if dice[row["subject"]] else None,
                "report": report,
                "preview": files.read_preview() if report and not report.get("edited") else {},
                "charts": _charts(report),
                "settings": {key: value for key, value in report.items() if key not in SHOWN_APART},
            }
        )
    subjects.sort(key=lambda s: (not s["error"], not s["report"].get("warnings"), _quality(s["report"])))
    write_page(path, "cohort.html", subjects=subjects, scored=any(dice.values()))


def _quality(report: dict[str, Any]) -> float:
    return 1.0 if report.get("edited") else report.get("quality", 0)


def _charts(report: dict[str, Any]) -> dict[str, dict[str, tuple]]:
    """By title, each curve's name and values."""
    trace, charts = dict(report.get("trace", {})), {}
    if report.get("grid", {}).get("frames", 1) > 1:
        charts["Volume (mL)"] = report["volumes_ml"]
    if losses := trace.pop("losses", None):
        curves = list(zip(*losses, strict=True))
        names = [term.partition("(")[0] for term in report["settings"].get("terms", [])]
        charts["Loss"] = {f"{n + 1}. {names[n] if names else 'term'}": curve for n, curve in enumerate(curves)}
    for moment, epochs in trace.items():
        for axis, direction in enumerate(("rows", "columns")):
            charts[f"Target {moment.replace('_', ' ')}, {direction} (pixels)"] = {
                name: tuple(epoch[k][axis] for epoch in epochs) for k, name in enumerate(report["volumes_ml"])
            }
    return charts
