"""The handler that owns an inference run's output folder."""

import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.engines import IterationEvents

from ..data.nifti import write_volume
from ..data.subjects import Subject, extension
from ..errors import InputError, describe
from ..files import atomic, sha256
from ..inferers import SourceInferer
from ..model.file import Model
from ..settings import as_flag, as_output_dir
from ..version import __version__
from .scores import MEANS, METRICS, means, score_subject
from .tables import Table

SUMMARY = ["subject", "status", "method", "seconds", "steps", "quality", "warnings", "error"]


class ResultWriter:
    """Write each subject's report, mask and any other volumes asked for, then the cohort's tables.

    A subject's report goes first and records what its mask depends on. That is how a later run tells work that it
    can skip or finish from files that it must leave alone.
    """

    def __init__(
        self,
        *,
        output_dir: str,
        subjects: list[Subject],
        network: Model,
        inferer: SourceInferer,
        save_probabilities: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.folder = as_output_dir(output_dir)
        self.subjects = {subject["subject"]: subject for subject in subjects}
        self.network, self.inferer = network, inferer
        self.extras = ["probabilities"] if as_flag("save_probabilities", save_probabilities) else []
        self.extras += ["clone"] if inferer.save_clone else []
        self.overwrite = as_flag("overwrite", overwrite)
        self.scored = any("label" in subject for subject in subjects)
        self.summary = Table(self.folder / "summary.csv", SUMMARY)
        self.metrics = Table(self.folder / "metrics.csv", METRICS)
        self.means = Table(self.folder / "metrics_summary.csv", MEANS)

    def to_do(self) -> list[Subject]:
        """The subjects, with `status: skipped` on those that are finished. Refuses a run that would replace others."""
        if self.overwrite:
            return list(self.subjects.values())
        for table in (self.summary, self.metrics, self.means) if self.scored else (self.summary,):
            if table.is_foreign():
                raise _in_the_way(table.path, "was not written by these bundles, or has been saved in another form")
        return [s | {"status": "skipped"} if self._is_finished(name) else s for name, s in self.subjects.items()]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, lambda: self.folder.mkdir(parents=True, exist_ok=True))
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._write_subject)
        engine.add_event_handler(Events.COMPLETED, self._write_tables)

    def _paths(self, name: str) -> dict[str, Path]:
        suffix = extension(Path(self.subjects[name]["image"]))
        ends = {"report": "report.json", "pred": f"seg{suffix}", "probabilities": f"prob{suffix}"}
        ends["clone"] = f"clone{suffix}"
        return {key: self.folder / name / f"{name}_{end}" for key, end in ends.items()}

    def _provenance(self, name: str) -> dict[str, Any]:
        """All that a subject's mask depends on, as it reads back from JSON."""
        subject = self.subjects[name]
        provenance = {
            "method": self.inferer.method,
            "seed": self.inferer.seed,
            "settings": self.inferer.settings | {"tags": subject["tags"]},
            "input_sha256": sha256(Path(subject["image"])),
            "checkpoint_sha256": self.network.sha256,
            "tag_labels_sha256": sha256(Path(subject["label"])) if subject["tags"] == "labels" else None,
        }
        return json.loads(json.dumps(provenance))

    def _report(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self._paths(name)["report"].read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def _is_finished(self, name: str) -> bool:
        paths = self._paths(name)
        if not (found := [path for path in paths.values() if path.exists()]):
            return False
        if not (report := self._report(name)):
            raise _in_the_way(found[-1], "has no readable report beside it")
        if changed := [key for key, value in self._provenance(name).items() if report.get(key) != value]:
            raise _in_the_way(found[0].parent, f"is from a run that differs in {changed[0].removesuffix('_sha256')}")
        return all(paths[key].exists() for key in ("pred", *self.extras))

    def _write_subject(self, engine: Any) -> None:
        (batch,), (output,) = engine.state.batch, engine.state.output
        name = batch["subject"]
        paths = self._paths(name)
        if self.overwrite:
            for path in reversed(paths.values()):
                path.unlink(missing_ok=True)
        if not paths["pred"].exists():
            packages = {package: version(package) for package in ("monai", "torch", "pytorch-ignite", "numpy")}
            versions = {"tta-bundles": __version__, "python": platform.python_version(), **packages}
            machine = {"device": str(engine.state.device), "versions": versions}
            with atomic(paths["report"]) as partial:
                report = {"subject": name} | self._provenance(name) | machine | output["result"]
                partial.write_text(json.dumps(report, indent=1))
        for key in ("pred", *self.extras):
            if not paths[key].exists():  # what an earlier run left may have been corrected by hand since
                write_volume(
                    paths[key], np.asarray(output[key].as_tensor().cpu()), like=Path(self.subjects[name]["image"])
                )

    def _write_tables(self, engine: Any) -> None:
        outcomes = engine.state.outcomes
        if self.scored:
            self.metrics.update([row for name in outcomes for row in self._score(name, outcomes[name])], outcomes)
        elif self.metrics.read():  # scores of masks that have just been replaced
            self.metrics.update([], [name for name in outcomes if outcomes[name]["status"] == "done"])
        if self.scored or self.means.read():
            self.means.write(rows := means(self.metrics))
            overall = rows[-1]
            if self.scored and "dice" in overall:
                notes = f" ({overall['left_out']})" if overall["left_out"] else ""
                print(
                    f"Mean Dice {overall['dice']:.3f} over {overall['rows_in_dice']} of {overall['rows']} rows{notes}"
                )
        rows = []
        for name, outcome in outcomes.items():
            report = {} if outcome["status"] == "failed" else self._report(name)
            rows.append(report | outcome | {"subject": name, "warnings": " ".join(report.get("warnings", []))})
        self.summary.update(rows, outcomes)
        print(f"Results are in {self.folder}")

    def _score(self, name: str, outcome: dict[str, str]) -> list[dict[str, Any]]:
        card = self.network.card
        rows = [{"class": structure.name, "note": "failed"} for structure in card.structures]
        if outcome["status"] != "failed":
            try:
                rows = score_subject(self._paths(name)["pred"], Path(self.subjects[name]["label"]), card)
            except InputError as error:
                outcome["error"] = f"segmented, but not scored: {describe(error)}"
        return [{"subject": name} | row for row in rows]


def _in_the_way(path: Path, reason: str) -> InputError:
    return InputError(f"'{path}' {reason}. Choose another output_dir, or pass --overwrite true to replace it.")
