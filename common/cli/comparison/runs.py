"""Train an experiment's models and run its rows, by calling the bundles. What is finished is not done again."""

import hashlib
import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...catalog import config_keys, run_bundle
from ...data.description import label_names
from ...data.io import fingerprint
from ...data.subjects import subfolder
from ...errors import InputError, SubjectsFailedError
from ...models.loading import load_network
from ...models.stored import MODEL_FILE
from ...settings import as_count, as_path
from ...training.split import from_folder
from ...training.writer import trained_model
from ...version import code_sha256
from .experiment import Cohort, Experiment, Spec
from .results import Result, read_result

TRAINING_CODE = ("training/", "models/own/", "data/sketches")  # a model is trained again when this changes
_OWN_KEYS = {"bundle", "model", "data", "subjects", "baseline"}


@dataclass
class Runs:
    """Each folder's name ends in a hash of all that went into it, so a changed experiment never reuses a wrong one.

    Attributes:
        changes: by config, `train` or `inference`, settings for every bundle that has them.
    """

    experiment: Experiment
    data: Path
    output: Path
    changes: dict[str, dict[str, Any]]
    overwrite: bool = False
    done: set[Path] = field(default_factory=set)
    models: dict[tuple[str, Cohort], Path] = field(default_factory=dict)

    def result(self, spec: Spec, cohort: Cohort) -> Result | None:
        """None if the cohort lacks the labelled subjects that the row's model needs."""
        if not all(getattr(cohort, stage["data"]) for stage in self._stages(spec)):
            return None
        settings = self._settings(spec, "inference", cohort)
        test = as_path("the test cohort", self.data / cohort.test)
        folder = (
            self.output / "runs" / f"{test.name}-{spec['bundle']}-{self._hash(settings, cohort.test, code_sha256())}"
        )
        if folder not in self.done:
            print(f"{spec['bundle']} on {cohort.test}", flush=True)
            paths: dict[str, Any] = {
                "dataset_dir": subfolder(test, "images", "imagesTr"),
                "labels_dir": test,
                "output_dir": folder,
                "overwrite": self.overwrite,
            }
            try:
                with redirect_stdout(io.StringIO()):
                    run_bundle(spec["bundle"], **settings | paths)
            except SystemExit as stop:
                if not isinstance(failure := stop.__context__, SubjectsFailedError) or failure.everyone:
                    raise
                print(failure)
            self.done.add(folder)
        subjects = [subject["subject"] for subject in from_folder(test)[0]]
        return read_result(folder, subjects, cohort.unit, self._given(spec, settings))

    def check_data(self) -> None:
        """So that a wrong path shows now, and not after an hour of training."""
        needed = {"test"} | {spec["data"] for spec in self.experiment.models.values()}
        for cohort in self.experiment.cohorts.values():
            for folder in filter(None, (getattr(cohort, key) for key in sorted(needed))):
                from_folder(as_path("the cohort", self.data / folder))

    def model(self, name: str, cohort: Cohort) -> Path:
        """Many rows share a model, and finding its folder means hashing all its training files."""
        if (name, cohort) not in self.models:
            self.models[name, cohort] = self._train(name, cohort)
        return self.models[name, cohort]

    def _train(self, name: str, cohort: Cohort) -> Path:
        spec = self.experiment.models[name]
        settings, subjects = self._settings(spec, "train", cohort), self._subjects(spec, cohort)
        files = [fingerprint(subject[key]) for subject in subjects for key in ("image", "label")]
        dataset = self.data / getattr(cohort, spec["data"])
        folder = (
            self.output
            / "models"
            / f"{dataset.name}-{spec['bundle']}-{self._hash(settings, files, code_sha256(*TRAINING_CODE))}"
        )
        if not trained_model(folder):
            print(f"Training {name} on {dataset}", flush=True)
            if "subjects" in spec:
                folder.mkdir(parents=True, exist_ok=True)
                labels = label_names(dataset)
                (dataset := folder / "datalist.json").write_text(json.dumps({"training": subjects, "labels": labels}))
            run_bundle(spec["bundle"], "train", **settings, dataset_dir=dataset, output_dir=folder)
        return folder / MODEL_FILE if (folder / MODEL_FILE).exists() else folder

    def _subjects(self, spec: Spec, cohort: Cohort) -> list[dict]:
        """All of a model's labelled subjects, or the first few by name."""
        subjects, _ = from_folder(folder := self.data / getattr(cohort, spec["data"]))
        if (count := as_count("subjects", spec.get("subjects", len(subjects)), least=1)) > len(subjects):
            raise InputError(f"the experiment trains on {count} subjects of '{folder}', which has {len(subjects)}.")
        return subjects[:count]

    def _stages(self, spec: Spec) -> list[Spec]:
        if "model" not in spec:
            return []
        parent = self.experiment.models[spec["model"]]
        return [parent, *self._stages(parent)]

    def _settings(self, spec: Spec, config: str, cohort: Cohort) -> dict[str, Any]:
        known = config_keys(spec["bundle"], config)
        settings = {key: self._filled(value) for key, value in spec.items() if key not in _OWN_KEYS}
        settings |= {key: value for key, value in self.changes[config].items() if key.split("#")[0] in known}
        if "model" not in spec:
            return settings
        option = "source_bundle" if "source_bundle" in self._stages(spec)[-1] else "checkpoint"
        return settings | {option: str(self.model(spec["model"], cohort))}

    def _filled(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        return value.replace("{data}", str(self.data)).replace("{output_dir}", str(self.output))

    def _hash(self, *parts: Any) -> str:
        text = json.dumps(parts, sort_keys=True).replace(json.dumps(str(self.output))[1:-1], "")
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def _given(self, spec: Spec, settings: dict[str, Any]) -> list[str]:
        """What a row had of the target, beyond the scan. This is worked out, so no experiment can leave it unsaid."""
        tags = str(settings.get("tags", "estimated")).lower()
        given = [] if tags == "estimated" else ["true slice tags" if tags == "labels" else "slice tags"]
        if spec["bundle"] == "ssda_minus":
            model = {key: settings.get(key) for key in ("checkpoint", "source_bundle", "source_overrides")}
            count = load_network(**model).card.training["finetuned"]["subjects"]
            given.append(f"{count} target label{'s' * (count > 1)}")
        elif any(s.get("data") == "target" and s["bundle"] != "ssda_minus" for s in (spec, *self._stages(spec))):
            given.append("target labels")
        return given
