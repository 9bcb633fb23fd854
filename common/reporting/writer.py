"""The handler that owns an inference run's output folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Engine, Events
from monai.engines import IterationEvents

from ..data.formats import extension
from ..data.io import fingerprint
from ..data.subjects import Subject
from ..errors import InputError, describe
from ..failures import explain
from ..files import sha256
from ..folders import sweep
from ..methods.no_adap import SourceInferer
from ..methods.results import Result
from ..models.segmenter import Segmenter
from ..ranks import gather, my_share, rank
from ..settings import as_choice, as_flag, as_output_dir
from ..version import __version__, code_sha256
from .cohort_tables import CohortTables
from .corrections import clear, damaged, read_mask, review
from .pictures import preview_subject
from .subject_files import SubjectFiles, mask_sha256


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
        output_format: str = "same",
        save_probabilities: bool = False,
        html: bool = True,
        overwrite: bool = False,
    ) -> None:
        self.folder = as_output_dir(output_dir) if subjects else Path()
        self.files = {subject["subject"]: SubjectFiles(self.folder, subject) for subject in my_share(subjects)}
        self.card, self.sha256, self.inferer = model.card, model.sha256, inferer
        extras = {"probabilities": as_flag("save_probabilities", save_probabilities), "clone": inferer.save_clone}
        self.volumes = ["pred", *(key for key, wanted in extras.items() if wanted)]
        self.dicom_seg = as_choice("output_format", output_format, {"same": False, "dicom_seg": True})
        self.html, self.overwrite = as_flag("html", html), as_flag("overwrite", overwrite)
        self.tables = CohortTables(self.folder, scored=any("label" in s for s in subjects), html=self.html)

    def to_do(self) -> list[Subject]:
        """The subjects, with a `status` on those that need no work. Refuses a run that would replace other results."""
        outcomes = {name: self._check(files) for name, files in self.files.items()} if not self.overwrite else {}
        if outcomes and (path := self.tables.foreign()):
            raise _in_the_way(path, "was not written by this version of these bundles, or was saved in another form")
        for files in self.files.values():
            sweep(files.folder)
        return [f.subject | (outcomes[name] or self._resume(f) if outcomes else {}) for name, f in self.files.items()]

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
            "code_sha256": code_sha256(),
        }
        return json.loads(json.dumps(provenance))

    def _check(self, files: SubjectFiles) -> dict[str, str]:
        """Refuse a result of any other run. Returns the failure, if the subject's own files cannot be read."""
        if "status" in files.subject or not (found := files.existing()):
            return {}
        if not (report := files.read_report()):
            raise _in_the_way(found[0], "has no readable report beside it")
        if (version := report.get("versions", {}).get("tta-bundles")) != __version__:
            raise _in_the_way(files.folder, f"is from version {version} of tta-bundles, and this is {__version__}")
        try:
            provenance = self._provenance(files.subject)
        except (InputError, OSError) as error:
            return {"status": "failed", "error": describe(error)}
        if changed := [key for key, value in provenance.items() if report.get(key) != value]:
            what = "the version of its code" if changed[0] == "code_sha256" else changed[0].removesuffix("_sha256")
            raise _in_the_way(files.folder, f"is from a run that differs in {what}")
        return {}

    def _resume(self, files: SubjectFiles) -> dict[str, str]:
        """The subject's outcome, if its network need not run."""
        if "status" in files.subject:
            return {}
        try:
            review(files, self.card)
            previewed = files.preview_path.exists() or not self.html
            if not (previewed and all(files.volume_path(key).exists() for key in self.volumes)):
                return {}
            self._write_dicom(files)
        except Exception as error:
            return {"status": "failed", "error": explain(error, self.folder, files.folder.name)}
        return {"status": "edited" if files.read_report().get("edited") else "skipped"}

    def _write_subject(self, engine: Any) -> None:
        output = engine.state.output
        files, found, masks = self.files[output["subject"]], output["found"], output["pred"].numpy()
        affine, path = found[0].placement.affine, files.volume_path("pred")
        if self.overwrite:
            clear(files)
        if not path.exists():  # what an earlier run left may have been corrected since
            grid = {"shape": masks.shape[1:], "frames": len(masks), "affine": affine.tolist()}
            report = {"subject": output["subject"]} | output["result"] | self._provenance(files.subject)
            files.write_report(report | {"mask_sha256": mask_sha256(masks), "grid": grid})
            files.write_volume("pred", masks, affine)
            if damaged(path).exists() and path.read_bytes().startswith(damaged(path).read_bytes()):
                damaged(path).unlink()  # it was only cut short, and holds nobody's work
        for key in self.volumes:
            if not files.volume_path(key).exists():
                files.write_volume(key, np.concatenate([self._restore(key, frame) for frame in found]), affine)
        if self.html:
            try:
                preview = preview_subject(files.subject, output, self.card)
            except Exception as error:  # the mask is the result, and a picture of it must not fail it
                preview = {"error": explain(error, self.folder, output["subject"])}
            files.write_preview(preview)
        self._write_dicom(files)

    def _restore(self, key: str, found: Result) -> np.ndarray:
        if key == "clone" and found.clone is not None:
            return found.placement.to_file(found.clone).numpy()
        return self.card.restoration(found.prediction, found.placement).probabilities().numpy()

    def _write_dicom(self, files: SubjectFiles) -> None:
        """From the mask's file, so that it holds any correction."""
        if not self.dicom_seg or extension(files.subject["image"]):
            return
        from ..data.dicom.export import write_segmentations

        report = files.read_report()
        paths = files.dicom_paths(report["grid"]["frames"])
        if not all(path.exists() for path in paths):
            options = {"method": self.inferer.method, "edited": bool(report.get("edited"))}
            write_segmentations(paths, read_mask(files, self.card)[0], files.subject["image"], self.card, **options)  # type: ignore[arg-type]
            files.write_report(report | {"dicom_seg_sha256": list(map(sha256, paths))})

    def _write_tables(self, engine: Any) -> None:
        own = [self.tables.row(self.files[name], outcome, self.card) for name, outcome in engine.state.outcomes.items()]
        rows = sorted(gather(own), key=lambda row: row["subject"])
        engine.state.outcomes = {row["subject"]: row for row in rows}  # every rank's, so that all end alike
        if not rank():
            self.tables.write(rows)
            print(f"Results are in {self.folder}")


def _in_the_way(path: Path, reason: str) -> InputError:
    return InputError(f"'{path}' {reason}. Move it, choose another output_dir, or pass --overwrite true.")
