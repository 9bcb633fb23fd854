"""The inferer of the latent-clone methods."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from ..adaptation.clone import DISTANCES, SEARCHES, Search, find_clones
from ..adaptation.loop import Handler
from ..adaptation.slices import Scan
from ..catalog import BUNDLES
from ..errors import InputError
from ..settings import as_choice, as_count, as_flag
from .source import SourceInferer


class CloneInferer(SourceInferer):
    """Find each slice's source-like clone with the model's VAE, and segment the clones.

    Args:
        handlers: attached to the engine of each batch's search.
        distance: `ssim`, `l1` or `l2`.
        steps: a number of search steps, instead of the profile's; 0 decodes the starting code.
        finetuned: segment with the model's fine-tuned segmenter (SSDA⁻), not with its source segmenter.
        save_clone: also return the clones, as `meta["clone"]`.
    """

    profile: Search

    def __init__(
        self,
        *,
        handlers: Sequence[Handler] = (),
        distance: str = "ssim",
        steps: int | None = None,
        finetuned: bool = False,
        save_clone: bool = False,
        profile: str = "fast",
        seed: int = 0,
        method: str = "latent_clone",
    ) -> None:
        super().__init__(profile=profile, seed=seed, method=method)
        self.profile = SEARCHES[self.profile.name]
        if steps is not None:
            self.profile = replace(self.profile, epochs=as_count("steps", steps))
        self.handlers, self.distance_name = handlers, distance
        self.distance = as_choice("distance", distance, DISTANCES)
        self.finetuned, self.save_clone = as_flag("finetuned", finetuned), as_flag("save_clone", save_clone)

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"schedule": vars(self.profile), "distance": self.distance_name}

    def check(self, network: nn.Module) -> None:
        require_vae(network)
        if self.finetuned and getattr(network, "finetuned", None) is None:
            raise _missing(network, "was never fine-tuned", "ssda_minus", "LABELLED_TARGET_SUBJECTS")

    def prepare(self, network: Any, scan: Scan) -> tuple[Tensor, dict[str, Any]]:
        if self.finetuned:
            network.segmenter = network.finetuned
            if network.card.finetuned_on == "scans":
                return scan.slices, {}
        vae = network.vae.requires_grad_(False)
        return find_clones(
            vae, scan.slices, distance=self.distance, search=self.profile, handlers=self.handlers, seed=self.seed
        )


def require_vae(network: nn.Module) -> None:
    if getattr(network, "vae", None) is None:
        raise _missing(network, "has no VAE", "latent_clone", "SOURCE_SUBJECTS")


def _missing(network: nn.Module, lack: str, bundle: str, data: str) -> InputError:
    path, config = getattr(network, "path", None) or "model.pt", BUNDLES / bundle / "configs" / "train.yaml"
    return InputError(
        f"checkpoint '{path}' {lack}. Make one that fits with: python -m monai.bundle run --config_file "
        f"{shlex.quote(str(config))} --checkpoint {shlex.quote(path)} --dataset_dir {data} --output_dir NEW_FOLDER"
    )
