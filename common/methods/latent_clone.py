"""The inferer of the latent-clone methods."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor

from ..engine.loop import Handler, History
from ..engine.runner import Runner
from ..models.segmenter import Segmenter
from ..models.vae import EdgeVAE
from ..settings import as_choice, as_count, as_flag
from .latent_search import DISTANCES, SEARCHES, Search, find_clones
from .no_adap import SourceInferer
from .results import Case, Outcome
from .stages import lacking

CLONE_SHARES = {"clones": 1.0, "blends": 0.5, "scans": 0.0}  # by `finetuned_on`; the scan makes up the rest


class CloneInferer(SourceInferer):
    """Find each slice's source-like clone with the model's VAE, and segment the clones.

    Args:
        handlers: attached to the engine of each batch's search.
        distance: `ssim`, `l1` or `l2`.
        finetuned: segment with the model's fine-tuned segmenter (SSDA⁻), not with its source segmenter.
        save_clone: have a run write the clones.
        settings: those of `SourceInferer`. With 0 `steps`, the starting code is decoded.
    """

    profile: Search

    def __init__(
        self,
        *,
        handlers: Sequence[Handler] = (),
        distance: str = "ssim",
        finetuned: bool = False,
        save_clone: bool = False,
        method: str = "latent_clone",
        **settings: Any,
    ) -> None:
        super().__init__(method=method, **settings)
        self.handlers, self.distance_name = handlers, distance
        self.distance = as_choice("distance", distance, DISTANCES)
        self.finetuned, self.save_clone = as_flag("finetuned", finetuned), as_flag("save_clone", save_clone)

    def schedule(self, profile: str, steps: int | None) -> Search:
        search = as_choice("profile", profile, SEARCHES)
        return search if steps is None else replace(search, epochs=as_count("steps", steps))

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"schedule": vars(self.profile), "distance": self.distance_name}

    def check(self, model: Segmenter) -> None:
        if self._clone_share(model):
            require_vae(model)
        if self.finetuned and model.finetuned is None:
            raise lacking(model, "was never fine-tuned", "ssda_minus", "LABELLED_TARGET_SUBJECTS")

    def segment(self, case: Case) -> Outcome:
        slices, history = self.clone(case.model, case.scan.slices)
        runner = Runner.of(case.model, case.scan, tuned=self.profile.tuned, finetuned=self.finetuned).showing(slices)
        return Outcome(runner.predict(), runner, history)

    def clone(self, model: Segmenter, slices: Tensor) -> tuple[Tensor, History]:
        """What the segmenter is shown."""
        if not (share := self._clone_share(model)):
            return slices, History()
        search = {"distance": self.distance, "search": self.profile, "handlers": self.handlers, "seed": self.seed}
        clones, history = find_clones(require_vae(model), slices, **search)  # type: ignore[arg-type]
        return clones.lerp_(slices, 1 - share), history

    def _clone_share(self, model: Segmenter) -> float:
        return CLONE_SHARES[model.card.finetuned_on] if self.finetuned and model.card.finetuned_on else 1


def require_vae(model: Segmenter) -> EdgeVAE:
    if model.vae is None:
        raise lacking(model, "has no VAE", "latent_clone", "SOURCE_SUBJECTS")
    return model.vae
