"""The inferer of the latent-clone methods."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ..adaptation.clone import DISTANCES, SEARCHES, Search, find_clones
from ..adaptation.loop import Handler
from ..adaptation.runner import Runner
from ..adaptation.slices import Scan
from ..catalog import BUNDLES, EXPORTED
from ..errors import InputError
from ..settings import as_choice, as_count, as_flag
from .source import Outcome, SourceInferer


class CloneInferer(SourceInferer):
    """Find each slice's source-like clone with the model's VAE, and segment the clones.

    Args:
        handlers: attached to the engine of each batch's search.
        distance: `ssim`, `l1` or `l2`.
        finetuned: segment with the model's fine-tuned segmenter (SSDA⁻), not with its source segmenter.
        save_clone: have a run write the clones, which come back as `meta["clone"]`.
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

    def check(self, network: nn.Module) -> None:
        require_vae(network)
        if self.finetuned and getattr(network, "finetuned", None) is None:
            raise _missing(network, "was never fine-tuned", "ssda_minus", "LABELLED_TARGET_SUBJECTS")

    def segment(self, network: nn.Module, scan: Scan) -> Outcome:
        runner = Runner(network, scan, tuned=self.profile.tuned)
        slices, entries = self.clone(runner.network, scan.slices)
        if self.finetuned:
            runner.network.segmenter = runner.network.finetuned
        return Outcome(runner, slices, runner.predict(slices), entries)

    def clone(self, model: Any, slices: Tensor) -> tuple[Tensor, dict[str, Any]]:
        """What the segmenter is shown, and entries for the report."""
        if self.finetuned and model.card.finetuned_on == "scans":
            return slices, {}
        vae = model.vae.eval().requires_grad_(False)
        return find_clones(
            vae, slices, distance=self.distance, search=self.profile, handlers=self.handlers, seed=self.seed
        )


def require_vae(network: nn.Module) -> None:
    if not hasattr(network, "vae"):
        raise InputError("the clone methods need a checkpoint with a VAE, and cannot use a source_bundle. Try auto.")
    if network.vae is None:
        raise _missing(network, "has no VAE", "latent_clone", "SOURCE_SUBJECTS")


def _missing(network: nn.Module, lack: str, bundle: str, data: str) -> InputError:
    path = getattr(network, "path", None) or "model.pt"
    config = (EXPORTED.parent if EXPORTED else BUNDLES) / bundle / "configs" / "train.yaml"
    return InputError(
        f"checkpoint '{path}' {lack}. Make one that fits with: python -m monai.bundle run --config_file "
        f"{shlex.quote(str(config))} --checkpoint {shlex.quote(path)} --dataset_dir {data} --output_dir NEW_FOLDER"
    )
