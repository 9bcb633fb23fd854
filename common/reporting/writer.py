"""The handler that owns an inference run's output folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.engines import IterationEvents

from ..data.subjects import Subject
from ..data.volumes import fingerprint
from ..errors import InputError, describe
from ..methods.no_adap import SourceInferer
from ..methods.results import Result
from ..models.segmenter import Segmenter
from ..ranks import gather, my_share, rank
from ..settings import as_flag, as_output_dir
from .cohort_page import write_cohort_page
from .pages import is_foreign
from .pictures import preview_subject
from .scores import MEANS, METRICS, means, score_subject
from .subject_files import SubjectFiles
from .tables import Table

SUMMARY = ["subject", "status", "method", "tags", "seconds", "steps", "quality", "warnings", "error"]


class ResultWriter:
    """Write each subject's report, mask and any other volumes asked for, then the cohort's tables and page.

    A subject's report goes first and records what its mask depends on. That is how a later run tells work that it
    can skip or finish from files that it must leave alone. Under `torchrun`, each rank has a share of the subjects.
    """

    def __init__(
        self,
        *,
        output_dir: str | None,
        subjects: list[Subject],
        model: Segmenter,
        inferer: SourceInferer,
        save_probabilities: bool = False,
        html: bool = True,
        overwrite: bool = False,
    ) -> None:
        self.folder = as_output_dir(output_dir) if subjects else Path()
        self.files = {subject["subject"]: SubjectFiles(self.folder, subject) for subject in my_share(subjects)}
        self.card, self.sha256, self.inferer = model.card, model.sha256, inferer
        extras = {"probabilities": as_flag("save_probabilities", save_probabilities), "clone": inferer.save_clone}
        self.volumes = ["pred", *(key for key, wanted in extras.items() if wanted)]
        self.html, self.overwrite = as_flag("html", html), as_flag("overwrite", overwrite)
        self.page = self.folder / "index.html"
        self.scored = any("label" in subject for subject in subjects)
        self.summary = Table(self.folder / "summary.csv", SUMMARY)
        self.metrics = Table(self.folder / "metrics.csv", METRICS)
        self.means = Table(self.folder / "metrics_summary.csv", MEANS)

    def to_do(self) -> list[Subject]:
        """The subjects, with `status: skipped` on those that are finished. Refuses a run that would replace others."""
        if self.overwrite or not self.files:
            return [files.subject for files in self.files.values()]
        if self.html and is_foreign(self.page):
            raise _in_the_way(self.page, "was not written by these bundles")
        for table in (self.summary, self.metrics, self.means) if self.scored else (self.summary,):
            if table.is_foreign():
                raise _in_the_way(table.path, "was not written by these bundles, or has been saved in another form")
        return [f.subject | {"status": "skipped"} if self._is_finished(f) else f.subject for f in self.files.values()]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.folder.mkdir(parents=True, exist_ok=True))
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._write_subject)
        engine.add_event_handler(Events.COMPLETED, self._write_tables)

    def _provenance(self, subject: Subject) -> dict[str, Any]:
        """All that a subject's mask depends on, as it reads back from JSON."""
        provenance = {
            "method": self.inferer.method,
            "seed": self.inferer.seed,
            "settings": self.inferer.settings | {"tags": subject["tags"]},
            "input_sha256": fingerprint(subject["image"]),
            "checkpoint_sha256": self.sha256,
            "tag_labels_sha256": fingerprint(subject["label"]) if subject["tags"] == "labels" else None,
        }
        return json.loads(json.dumps(provenance))

    def _is_finished(self, files: SubjectFiles) -> bool:
        if not (found := files.existing()):
            return False
        if not (report := files.read_report()):
            raise _in_the_way(found[0], "has no readable report beside it")
        if changed := [key for key, value in self._provenance(files.subject).items() if report.get(key) != value]:
            raise _in_the_way(found[0].parent, f"is from a run that differs in {changed[0].removesuffix('_sha256')}")
        previewed = files.preview_path.exists() or not self.html
        return previewed and all(files.volume_path(key).exists() for key in self.volumes)

    def _write_subject(self, engine: Any) -> None:
        output = engine.state.output
        files, found, (mask,) = self.files[output["subject"]], output["found"], output["pred"].numpy()
        for path in files.existing() if self.overwrite else []:
            path.unlink()
        if not files.volume_path("pred").exists():
            files.write_report({"subject": output["subject"]} | output["result"] | self._provenance(files.subject))
        for key in self.volumes:
            if not files.volume_path(key).exists():  # what an earlier run left may have been corrected by hand since
                files.write_volume(
                    key, mask[None] if key == "pred" else self._restore(key, found), found.placement.affine
                )
        if self.html:
            try:
                preview = preview_subject(files.subject, mask, found, self.card)
            except Exception as error:  # the mask is the result, and a picture of it must not fail it
                preview = {"error": describe(error)}
            files.write_preview(preview)

    def _restore(self, key: str, found: Result) -> np.ndarray:
        if key == "clone" and found.clone is not None:
            return found.placement.to_file(found.clone).numpy()
        return self.card.restoration(found.prediction, found.placement).probabilities().numpy()

    def _write_tables(self, engine: Any) -> None:
        rows = sorted(gather([self._row(*item) for item in engine.state.outcomes.items()]), key=lambda r: r["subject"])
        engine.state.outcomes = {row["subject"]: row for row in rows}  # every rank's, so that all end alike
        if rank():
            return
        self.summary.update(rows, engine.state.outcomes)
        if self.scored or self.metrics.read():  # with no labels, this drops the scores of masks just replaced
            changed = [row["subject"] for row in rows if self.scored or row["status"] == "done"]
            self.metrics.update([score for row in rows for score in row["scores"]], changed)
        if self.scored or self.means.read():
            self.means.write(averages := means(self.metrics))
            if self.scored and "dice" in (mean := averages[-1]):
                notes = f" ({mean['left_out']})" if mean["left_out"] else ""
                print(f"Mean Dice {mean['dice']:.3f} over {mean['rows_in_dice']} of {mean['rows']} rows{notes}")
        if self.html:
            write_cohort_page(self.page, self.summary, self.metrics)
        elif any(row["status"] == "done" for row in rows) and not is_foreign(self.page):
            self.page.unlink(missing_ok=True)  # it would show masks that are gone
        print(f"Results are in {self.folder}")

    def _row(self, name: str, outcome: dict[str, str]) -> dict[str, Any]:
        """A subject's row of the summary, with its rows of metrics as `scores`."""
        files, card, failed = self.files[name], self.card, outcome["status"] == "failed"
        report = {} if failed else files.read_report()
        row = {column: report.get(column, "") for column in SUMMARY} | outcome | {"subject": name}
        row["tags"] = " ".join(sorted({tags["source"] for tags in report.get("tags", {}).values()}))
        scores = [{"class": structure.name, "note": "failed"} for structure in card.structures if self.scored]
        if self.scored and not failed:
            try:
                scores = score_subject(files.volume_path("pred"), files.subject["label"], card)
            except InputError as error:
                row["error"] = f"segmented, but not scored: {describe(error)}"
        return row | {"warnings": " ".join(row["warnings"]), "scores": [{"subject": name} | s for s in scores]}


def _in_the_way(path: Path, reason: str) -> InputError:
    return InputError(f"'{path}' {reason}. Move it, choose another output_dir, or pass --overwrite true.")
