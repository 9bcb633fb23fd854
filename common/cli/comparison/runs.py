"""Train an experiment's models and run its rows, by calling the bundles. What is finished is not done again."""

import hashlib
import io
import json
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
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
from ..priors import priors
from .experiment import Cohort, Experiment, Spec
from .results import Result, read_result
from .sites import SITE_BUNDLES, SITE_KEYS, site_list
from .workers import Mapper

TRAINING_CODE = ("training/", "models/own/", "data/sketches")  # a model is trained again when this changes
STAGE_CODE = {  # but only a bundle's own for this
    "latent_clone": ("training/vae", "models/vae"),
    "ssda_minus": ("training/finetune", "methods/latent"),
    "ttdae": ("training/denoiser", "models/denoiser"),
}
_OWN_KEYS = {"bundle", "model", "data", "subjects", "baseline", "cohorts", "measure", *SITE_KEYS}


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
    folders: dict[tuple[str, Cohort], Path] = field(default_factory=dict)

    def results(self, pairs: list[tuple[Spec, Cohort]], each: Mapper) -> list[Result | None]:
        """Train the models that these rows need, then do each distinct run once. None where a row does not apply."""
        wanted = [pair for pair in pairs if self.applies(*pair)]
        lineages = [(self._lineage(spec)[::-1], cohort) for spec, cohort in wanted]
        for depth in range(max((len(names) for names, _ in lineages), default=0)):
            models = [(names[depth], cohort) for names, cohort in lineages if depth < len(names)]
            each(self.model, list({self._model_folder(*model): model for model in models}.values()))
        jobs = {self._run_folder(*pair): pair for pair in wanted}
        done = dict(zip(jobs, each(self._result, list(jobs.values())), strict=True))
        return [
            replace(done[self._run_folder(*pair)], given=self._given(*pair)) if pair in wanted else None
            for pair in pairs
        ]

    def applies(self, spec: Spec, cohort: Cohort) -> bool:
        """Whether the cohort is one of the row's, and has the labelled subjects and the values that the row needs."""
        chosen = [self.experiment.cohorts[name] for name in self.experiment.select(spec.get("cohorts"))]
        folders = [stage["data"] for stage in self._stages(spec)] + [spec.get("measure", "test")]
        others = {name for other in self.experiment.cohorts.values() for name in other.values} - cohort.values.keys()
        lacks_value = any(f"{{{name}}}" in str([spec, *self._stages(spec)]) for name in others)
        return cohort in chosen and all(getattr(cohort, key) for key in folders) and not lacks_value

    def _run_folder(self, spec: Spec, cohort: Cohort) -> Path:
        key = self._hash(self.settings(spec, "inference", cohort), cohort.test, cohort.unit, code_sha256())
        return self.output / "runs" / f"{(self.data / cohort.test).name}-{spec['bundle']}-{key}"

    def _result(self, spec: Spec, cohort: Cohort) -> Result:
        settings, folder = self.settings(spec, "inference", cohort), self._run_folder(spec, cohort)
        test = as_path("the test cohort", self.data / cohort.test)
        print(f"{spec['bundle']} on {cohort.test}", flush=True)
        paths: dict[str, Any] = {"dataset_dir": subfolder(test, "images", "imagesTr") or test, "labels_dir": test}
        paths |= {"output_dir": folder, "overwrite": self.overwrite}
        try:
            with redirect_stdout(io.StringIO()):
                run_bundle(spec["bundle"], **settings | paths)
        except SystemExit as stop:
            if not isinstance(failure := stop.__context__, SubjectsFailedError) or failure.everyone:
                raise
            print(failure)
        subjects = [subject["subject"] for subject in from_folder(test)[0]]
        return read_result(folder, subjects, cohort.unit)

    def check_data(self) -> None:
        """So that a wrong path shows now, and not after an hour of training."""
        needed = {"test"} | {spec["data"] for spec in self.experiment.models.values()}
        for cohort in self.experiment.cohorts.values():
            for folder in filter(None, (getattr(cohort, key) for key in sorted(needed))):
                from_folder(as_path("the cohort", self.data / folder))

    def model(self, name: str, cohort: Cohort) -> Path:
        spec, folder = self.experiment.models[name], self._model_folder(name, cohort)
        if not trained_model(folder):
            dataset, settings = self.data / getattr(cohort, spec["data"]), self.settings(spec, "train", cohort)
            print(f"Training {name} on {dataset}", flush=True)
            if "subjects" in spec or spec["bundle"] in SITE_BUNDLES:
                folder.mkdir(parents=True, exist_ok=True)
                labels = label_names(dataset)
                (dataset := folder / "datalist.json").write_text(
                    json.dumps({"training": self._subjects(spec, cohort), "labels": labels})
                )
            run_bundle(spec["bundle"], "train", **settings, dataset_dir=dataset, output_dir=folder)
        return folder / MODEL_FILE if (folder / MODEL_FILE).exists() else folder

    def _model_folder(self, name: str, cohort: Cohort) -> Path:
        """Many rows share a model, and finding its folder means hashing all its training files."""
        if (name, cohort) not in self.folders:
            spec = self.experiment.models[name]
            files = [
                fingerprint(s[key]) for s in self._subjects(spec, cohort) for key in ("image", "label") if key in s
            ]
            key = self._hash(self.settings(spec, "train", cohort), files, _training_code(spec["bundle"]))
            dataset = self.data / getattr(cohort, spec["data"])
            self.folders[name, cohort] = self.output / "models" / f"{dataset.name}-{spec['bundle']}-{key}"
        return self.folders[name, cohort]

    def _priors(self, settings: dict[str, Any], dataset: Path) -> str:
        keys = "checkpoint", "orientation", "source_bundle", "label_codes"
        model = {key: settings[key] for key in keys if key in settings}
        key = self._hash(model, dataset.name, _training_code("no_adap"))
        if not (path := self.output / "priors" / f"{dataset.name}-{key}.json").exists():
            priors(dataset_dir=str(dataset), output=str(path), **model)
        return str(path)

    def _subjects(self, spec: Spec, cohort: Cohort) -> list[dict]:
        """All of a model's subjects, or the first few by name."""
        subjects, _ = from_folder(folder := self.data / getattr(cohort, spec["data"]))
        if (count := as_count("subjects", spec.get("subjects", len(subjects)), least=1)) > len(subjects):
            raise InputError(f"the experiment trains on {count} subjects of '{folder}', which has {len(subjects)}.")
        if spec["bundle"] not in SITE_BUNDLES:
            return subjects[:count]
        earlier = self._model_folder(spec["model"], cohort) if "model" in spec else None
        return site_list({k: self._filled(v, cohort) for k, v in spec.items()}, subjects[:count], self.data, earlier)

    def _lineage(self, spec: Spec) -> list[str]:
        """The models that it builds on, the latest first."""
        return [spec["model"], *self._lineage(self.experiment.models[spec["model"]])] if "model" in spec else []

    def _stages(self, spec: Spec) -> list[Spec]:
        return [self.experiment.models[name] for name in self._lineage(spec)]

    def settings(self, spec: Spec, config: str, cohort: Cohort) -> dict[str, Any]:
        known = config_keys(spec["bundle"], config)
        settings = {key: self._filled(value, cohort) for key, value in spec.items() if key not in _OWN_KEYS}
        settings |= {key: value for key, value in self.changes[config].items() if key.split("#")[0] in known}
        if "model" in spec:
            option = "source_bundle" if "source_bundle" in self._stages(spec)[-1] else "checkpoint"
            settings[option] = str(self.model(spec["model"], cohort))
        if "measure" in spec:
            settings["priors"] = self._priors(settings, self.data / getattr(cohort, spec["measure"]))
        return settings

    def _filled(self, value: Any, cohort: Cohort) -> Any:
        for name, text in (cohort.values | {"data": self.data, "output_dir": self.output}).items():
            value = value.replace(f"{{{name}}}", str(text)) if isinstance(value, str) else value
        return value

    def _hash(self, *parts: Any) -> str:
        text = json.dumps(parts, sort_keys=True).replace(json.dumps(str(self.output))[1:-1], "")
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def _given(self, spec: Spec, cohort: Cohort) -> list[str]:
        """What a row had of the target, beyond the scan. This is worked out, so no experiment can leave it unsaid."""
        settings = self.settings(spec, "inference", cohort)
        tags = str(settings.get("tags", "estimated")).lower()
        given = [] if tags == "estimated" else ["true slice tags" if tags == "labels" else "slice tags"]
        stages = [stage for stage in self._stages(spec) if stage["data"] == "target"]
        sites = [stage for stage in stages if stage["bundle"] in SITE_BUNDLES]
        given += ["other target scans" if cohort.target != cohort.test else "the whole cohort"] * bool(sites)
        count = sum(stage.get("labels", 0) for stage in sites)
        if spec["bundle"] == "ssda_minus":
            model = {key: settings.get(key) for key in ("checkpoint", "source_bundle", "source_overrides")}
            count += load_network(**model).card.training["finetuned"]["subjects"]
        if "target" in (spec.get("measure"), spec.get("data")) or any(
            stage["bundle"] not in ("ssda_minus", *SITE_BUNDLES) for stage in stages
        ):
            return [*given, "target labels"]
        return given + [f"{count} target label{'s' * (count > 1)}"] * bool(count)


def _training_code(bundle: str) -> str:
    if bundle in SITE_BUNDLES:
        return code_sha256()
    others = tuple(name for stage, names in STAGE_CODE.items() if stage != bundle for name in names)
    return code_sha256(*TRAINING_CODE, *STAGE_CODE.get(bundle, ()), but=others)
