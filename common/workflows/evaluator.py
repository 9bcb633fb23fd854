"""MONAI's `SupervisedEvaluator`, for a cohort in which some subjects fail or are already done."""

from collections.abc import Callable
from typing import Any

from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedEvaluator
from tqdm import tqdm

from ..errors import SubjectsFailedError
from ..failures import explain
from ..settings import as_device, as_output_dir
from .frames import join_frames


class CohortEvaluator(SupervisedEvaluator):
    """Segments one subject per iteration, goes on past failures, and raises an `InputError` at the end if any failed.

    `state.outcomes` maps each subject so far to its `status` (`done`, `skipped`, `edited` or `failed`) and `error`. A
    handler on `MODEL_COMPLETED` runs inside the iteration, so if it raises, only that subject fails.

    Args:
        log_dir: where the traceback of an unexpected failure is kept.
    """

    def __init__(self, device: Any, postprocessing: Callable, log_dir: str | None = None, **kwargs: Any) -> None:
        super().__init__(as_device(device), decollate=False, **kwargs)
        self.postprocessing, self.log_dir = postprocessing, None if log_dir is None else as_output_dir(log_dir)
        self.said: set[str] = set()
        self.add_event_handler(Events.STARTED, lambda: vars(self.state).update(outcomes={}))

    def _iteration(self, engine: SupervisedEvaluator, batchdata: Any) -> dict:
        """As MONAI Label does it: the one subject is not collated, so that typed results travel with it."""
        frames = batchdata[0] if isinstance(batchdata[0], list) else batchdata
        subject, status, error = (frames[0].get(key, "") for key in ("subject", "status", "error"))
        if not status:
            try:
                self.state.output = join_frames([self._segment(frame) for frame in frames])
                self.fire_event(IterationEvents.MODEL_COMPLETED)
                status = "done"
                self._say(self.state.output["found"][0].placement.warnings)
            except Exception as failure:
                status, error = "failed", explain(failure, self.log_dir, subject)
        for frame in frames:
            frame.clear()
        self.state.outcomes[subject] = {"status": status, "error": error}
        tqdm.write(f"[{self.state.iteration}/{self.state.epoch_length}] {subject}: {status}. {error}".rstrip())
        return {}  # so that this subject's volumes are freed before the next one's are made

    def _segment(self, data: dict[str, Any]) -> dict[str, Any]:
        if "failure" in data:
            raise data["failure"]
        prediction = self.inferer(data["image"][None].to(self.state.device), self.network)[0]
        return self.postprocessing(data | {"pred": prediction})

    def _say(self, warnings: list[str]) -> None:
        """What preprocessing finds is seldom true of one scan alone, so it is printed, once, beside the reports."""
        for warning in set(warnings) - self.said:
            tqdm.write(f"Warning: {warning}")
        self.said.update(warnings)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.inferer.check(self.network)  # type: ignore[attr-defined]
        if self.state.epoch_length:
            super().run(global_epoch)
        else:  # a rank with no subject; the others still wait for its rows
            self.fire_event(Events.STARTED)
            self.fire_event(Events.COMPLETED)
        errors = {subject: outcome["error"] for subject, outcome in self.state.outcomes.items() if outcome["error"]}
        for subject, error in errors.items():
            count = f"{len(errors)} of {len(self.state.outcomes)} subjects failed (see summary.csv)"
            failure = SubjectsFailedError(f"{count}. {subject}: {error}")
            failure.everyone = len(errors) == len(self.state.outcomes)
            raise failure
