"""The inferer that does not adapt, and the frame of all that do."""

import copy
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from nibabel.affines import voxel_sizes
from torch import Tensor, nn

from ..adaptation.patches import make_runner
from ..adaptation.priors import known_priors, read_priors
from ..adaptation.profiles import PROFILES, Profile
from ..adaptation.quality import verdict, view_agreement
from ..adaptation.runner import Runner
from ..adaptation.slices import Scan
from ..data.notes import get_notes
from ..errors import InputError
from ..settings import as_choice, as_count
from ..version import versions


@dataclass
class Outcome:
    """What a method made of a scan.

    Attributes:
        runner: with `slices`, what gave `probs`.
        entries: for the report.
        agreement: per class, how well other predictions agree with this one, if the method has measured that.
    """

    runner: Runner
    slices: Tensor
    probs: Tensor
    entries: dict[str, Any] = field(default_factory=dict)
    agreement: np.ndarray | None = None


class SourceInferer(Inferer):
    """Segment a volume with a 2D or 3D network as it is. The adapting inferers override `segment`.

    Called on one subject of shape (1, C, H, W, slices), it returns (1, K, H, W, slices) class probabilities as a
    `MetaTensor` whose `meta["report"]` is a JSON string. It works on a copy: the caller's network never changes.

    Args:
        profile: `fast` or `paper`.
        steps: a number of optimizer steps, instead of the profile's.
        priors: mean area in mm² on a slice that holds the class, by class name or code (by output channel for a
            network without a card); or a file from `tta-bundles priors`. They replace the card's.
        method: the name that the report gives.
    """

    save_clone = False  # whether a run writes `meta["clone"]`, the slices that were segmented

    def __init__(
        self,
        *,
        profile: str = "fast",
        steps: int | None = None,
        priors: Mapping[Any, Any] | str | None = None,
        seed: int = 0,
        method: str = "no_adap",
    ) -> None:
        self.options: dict[str, Any] = {"profile": profile, "steps": steps}
        self.profile = self.schedule(profile, steps)
        self.priors, self.seed, self.method = read_priors(priors), as_count("seed", seed), method

    def schedule(self, profile: str, steps: int | None) -> Profile:
        return as_choice("profile", profile, PROFILES)

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the mask, beside the scan, its tags and the network."""
        return {"profile": self.profile.name}

    def check(self, network: nn.Module) -> None:
        """Raise an `InputError` if these settings cannot work with the network, whatever the scan."""
        known_priors(self.priors, getattr(network, "card", None))

    def segment(self, network: nn.Module, scan: Scan) -> Outcome:
        """The method itself. It must not change `network`: a runner holds a copy."""
        # Somebody else's network, unadapted, should give its own bundle's mask, and so stays in float32.
        runner = make_runner(network, scan, tuned=self.profile.tuned and hasattr(network, "segmenter"))
        return Outcome(runner, scan.slices, runner.predict(scan.slices))

    def __call__(self, inputs: Tensor, network: nn.Module) -> MetaTensor:  # type: ignore[override]
        if inputs.ndim != 5 or len(inputs) != 1:
            raise InputError(f"expected one subject of shape (1, C, H, W, slices), but got {tuple(inputs.shape)}.")
        self.check(network)
        own = copy.copy(self)  # a request's options are its own
        own.profile = self.schedule(**self.options | get_notes(inputs).get("options", {}))
        # Tensors made in inference mode can never take part in a backward pass, so leave it before copying anything.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(inputs.device.type, enabled=False):
            return own._infer(inputs, network)

    def _infer(self, inputs: Tensor, network: nn.Module) -> MetaTensor:
        start, scan = time.perf_counter(), as_scan(inputs, network, self.priors)
        outcome, warnings = self.segment(network, scan), scan.notes.get("warnings", [])
        if not outcome.probs.sum().isfinite():
            outcome = SourceInferer.segment(self, network, scan)
            if not outcome.probs.sum().isfinite():
                raise InputError("the network's output is not finite. Check its weights, and the scan for NaN.")
            warnings.append("Adaptation gave a non-finite loss, so this is the unadapted prediction.")
        if (agreement := outcome.agreement) is None:
            agreement = view_agreement(outcome.runner, outcome.slices, outcome.probs)
        quality, doubts = verdict(agreement, outcome.probs, outcome.runner.masks(outcome.probs), scan)
        report = {"method": self.method, "seconds": time.perf_counter() - start, "steps": 0, "quality": quality}
        report |= {"warnings": warnings + doubts, "seed": self.seed, "settings": self.settings}
        report |= {"device": str(inputs.device), "threads": torch.get_num_threads(), "versions": versions()}
        report |= {key: scan.notes[key] for key in ("slice_axis", "non_finite_voxels") if key in scan.notes}
        result = MetaTensor(scan.to_volume(outcome.probs))
        if isinstance(inputs, MetaTensor):
            result.copy_meta_from(inputs)
        finite = json.loads(json.dumps(report | outcome.entries), parse_constant=lambda _: None)
        result.meta["report"] = json.dumps(finite)
        if outcome.slices is not scan.slices or self.save_clone:
            result.meta["clone"] = scan.to_volume(outcome.slices)
        return result


def as_scan(inputs: Tensor, network: nn.Module, priors: Mapping[Any, Any]) -> Scan:
    voxels, spacing, notes = inputs, [1.0, 1.0, 1.0], get_notes(inputs)
    if isinstance(inputs, MetaTensor):
        voxels, spacing = inputs.as_tensor(), voxel_sizes(inputs.affine.reshape(4, 4).cpu().numpy()).tolist()
    across, card = notes.get("across", 2), getattr(network, "card", None)
    slices = voxels[0].detach().movedim(1 + across, 0)
    slices = slices.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return Scan(slices, (spacing.pop(across), *spacing), across, notes, card, known_priors(priors, card))
