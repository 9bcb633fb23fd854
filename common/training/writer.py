"""The output folder of a training run: resuming from it, and writing the model to it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from ..catalog import DEFAULT_CHECKPOINT, EXPORTED
from ..data.io import fingerprint
from ..data.subjects import Subject
from ..errors import InputError
from ..files import digest
from ..models.additions import ADDITIONS_FILE
from ..models.stored import MODEL_FILE, keep_previous
from ..models.weights import load_weights
from ..ranks import world_size
from ..settings import as_count, as_flag, as_output_dir
from ..version import __version__, code_sha256
from .resuming import keep_epoch, resume, seed_epoch


def trained_model(folder: Path) -> Path | None:
    """The file that a finished run left in a folder."""
    return next((folder / name for name in (MODEL_FILE, ADDITIONS_FILE) if (folder / name).exists()), None)


def check_output(output_dir: str | None, overwrite: bool) -> Path | None:
    """The output folder, unless training would replace a model there."""
    if world_size() > 1:
        raise InputError(f"training uses one process, but torchrun started {world_size()}. Start it with python -m.")
    if output_dir is None:
        return None
    return free_folder(output_dir, overwrite)


def free_folder(output_dir: str | None, overwrite: bool) -> Path:
    folder = as_output_dir(output_dir)
    if not as_flag("overwrite", overwrite) and (model := trained_model(folder)):
        raise InputError(f"'{model}' exists. Choose another output_dir, or pass --overwrite true.")
    return folder


class ModelWriter:
    """Keep `resume.ckpt` after every epoch, go on from it after a kill, and write the model at the end.

    Args:
        subjects: those trained on. A run resumes only with the same files, model and `settings`.
        settings: recorded in the model's card, under `stage`.
        in_place: with no `folder`, as under MONAI Label, replace the exported bundle's own model, and keep the old one.
    """

    def __init__(
        self,
        *,
        folder: Path | None,
        stage: str,
        subjects: list[Subject],
        settings: dict,
        seed: int,
        overwrite: bool,
        in_place: bool = False,
    ) -> None:
        self.stage, self.in_place = stage, in_place and folder is None and EXPORTED is not None
        self.output_dir = DEFAULT_CHECKPOINT.parent if self.in_place else folder
        self.seed, self.overwrite = as_count("seed", seed), as_flag("overwrite", overwrite) or self.in_place
        self.settings = json.loads(json.dumps(settings, default=lambda value: type(value).__name__))
        self.settings |= {"seed": self.seed, "subjects": len(subjects), "version": __version__}
        self.data = [fingerprint(subject[key]) for subject in subjects for key in ("image", "label")]

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.EPOCH_STARTED, self._seed)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._keep)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def _start(self, engine: Any) -> None:
        self.folder = as_output_dir(self.output_dir)
        self.resume = self.folder / "resume.ckpt"
        engine.network.check_destination(self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.settings |= {"steps": engine.state.max_epochs * engine.state.epoch_length}
        model, card = engine.network, engine.network.card
        built = [model.state_dict().get("_extra_state"), card.vae, card.finetuned_on, card.denoiser]
        self.fingerprint = digest(self.settings, self.data, built, model.sha256, code_sha256())
        if not self.resume.exists():
            return
        saved = load_weights(self.resume)
        if saved["fingerprint"] == self.fingerprint:
            resume(engine, saved)
            print(f"Resuming after epoch {saved['epoch']} of {engine.state.max_epochs}")
        elif not self.overwrite:
            raise InputError(
                f"'{self.resume}' is from an unfinished run with other data, settings or code. Repeat its command, "
                "choose another output_dir, or pass --overwrite true to start again."
            )

    def _seed(self, engine: Engine) -> None:
        seed_epoch(engine, self.seed)

    def _keep(self, engine: Any) -> None:
        keep_epoch(engine, self.resume, fingerprint=self.fingerprint)

    def _finish(self, engine: Any) -> None:
        model, metrics = engine.network, engine.state.metrics
        model.card = replace(model.card, training=model.card.training | {self.stage: self.settings | metrics})
        if self.in_place:
            keep_previous(self.folder)
        written = model.save(self.folder)
        self.resume.unlink(missing_ok=True)
        print(*(f"{name}: {value:.3f}." for name, value in metrics.items()), f"Wrote {written}")
