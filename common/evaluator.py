"""MONAI's `SupervisedEvaluator`, for a cohort in which some subjects fail or are already done."""

from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedEvaluator
from tqdm import tqdm

from .errors import SubjectsFailedError, describe
from .settings import as_device


class CohortEvaluator(SupervisedEvaluator):
    """Segments one subject per iteration, goes on past failures, and raises an `InputError` at the end if any failed.

    `state.outcomes` maps each subject so far to its `status` (`done`, `skipped` or `failed`) and `error`. A handler on
    `MODEL_COMPLETED` runs inside the iteration, so if it raises, only that subject fails.
    """

    def __init__(self, device: Any, **kwargs: Any) -> None:
        super().__init__(as_device(device), **kwargs)
        self.add_event_handler(Events.STARTED, lambda: setattr(self.state, "outcomes", {}))

    def _iteration(self, engine: SupervisedEvaluator, batchdata: dict[str, Any]) -> dict:
        (subject,), (status,), (error,) = (batchdata.get(key, [""]) for key in ("subject", "status", "error"))
        if not status:
            try:
                super()._iteration(engine, batchdata)
                status = "done"
            except Exception as failure:
                status, error = "failed", describe(failure)
        self.state.outcomes[subject] = {"status": status, "error": error}
        tqdm.write(f"[{self.state.iteration}/{self.state.epoch_length}] {subject}: {status}. {error}".rstrip())
        return {}  # so that this subject's probabilities are freed before the next one's are made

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
