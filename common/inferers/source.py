"""The inferer that does not adapt, and the frame of all that do."""

import copy
import json
import time
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from nibabel.affines import voxel_sizes
from torch import Tensor, nn

from ..adaptation.profiles import PROFILES
from ..adaptation.quality import judge
from ..adaptation.slices import Scan, predict
from ..data.transforms import get_notes
from ..errors import InputError
from ..precision import channels_last
from ..settings import as_choice, as_count


class SourceInferer(Inferer):
    """Segment a volume slice by slice with a 2D network as it is. The adapting inferers override `prepare`.

    Called on one subject of shape (1, C, H, W, slices), it returns (1, K, H, W, slices) class probabilities as a
    `MetaTensor` whose `meta["report"]` is a JSON string. It works on a copy: the caller's network never changes.

    Args:
        profile: `fast` or `paper`.
        method: the name that the report gives.
    """

    def __init__(self, *, profile: str = "fast", seed: int = 0, method: str = "no_adap") -> None:
        self.profile = as_choice("profile", profile, PROFILES)
        self.seed = as_count("seed", seed)
        self.method = method
        self.save_clone = False  # whether to return the slices that were segmented, as `meta["clone"]`

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the mask, beside the scan, its tags and the network."""
        return {"profile": self.profile.name}

    def check(self, network: nn.Module) -> None:
        """Raise an `InputError` if these settings cannot work with the network, whatever the scan."""

    def prepare(self, network: nn.Module, scan: Scan) -> tuple[Tensor, dict[str, Any]]:
        """Adapt the private `network` or the scan; return the slices to segment and entries for the report."""
        return scan.slices, {}

    def __call__(self, inputs: Tensor, network: nn.Module) -> MetaTensor:  # type: ignore[override]
        if inputs.ndim != 5 or len(inputs) != 1:
            raise InputError(f"expected one subject of shape (1, C, H, W, slices), but got {tuple(inputs.shape)}.")
        self.check(network)
        start, tuned = time.perf_counter(), self.profile.tuned
        # Tensors made in inference mode can never take part in a backward pass, so leave it before copying anything.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(inputs.device.type, enabled=False):
            scan = _as_scan(inputs, network)
            private = self._copy(network, inputs.device)
            slices, entries = self.prepare(private, scan)
            probs = predict(private, slices, tuned=tuned)
            warnings = scan.notes.get("warnings", [])
            if not probs.sum().isfinite():
                private, slices = self._copy(network, inputs.device), scan.slices
                probs = predict(private, slices, tuned=tuned)
                if not probs.sum().isfinite():
                    raise InputError("the network's output is not finite. Check its weights, and the scan for NaN.")
                warnings.append("Adaptation gave a non-finite loss, so this is the unadapted prediction.")
            quality, doubts = judge(private, slices, probs, scan, tuned=tuned)
        report = {"method": self.method, "seconds": time.perf_counter() - start, "steps": 0, "quality": quality}
        report |= {"warnings": warnings + doubts}
        report |= {key: scan.notes[key] for key in ("slice_axis", "non_finite_voxels") if key in scan.notes}
        result = MetaTensor(probs.movedim(0, 3)[None])
        if isinstance(inputs, MetaTensor):
            result.copy_meta_from(inputs)
        result.meta["report"] = json.dumps(json.loads(json.dumps(report | entries), parse_constant=lambda _: None))
        if self.save_clone:
            result.meta["clone"] = slices.movedim(0, 3)[None]
        return result

    def _copy(self, network: nn.Module, device: torch.device) -> nn.Module:
        private = copy.deepcopy(network).to(device).eval()
        return channels_last(private) if self.profile.tuned else private


def _as_scan(inputs: Tensor, network: nn.Module) -> Scan:
    rows, columns, across = 1.0, 1.0, 1.0
    voxels = inputs
    if isinstance(inputs, MetaTensor):
        rows, columns, across = voxel_sizes(inputs.affine.reshape(4, 4).cpu().numpy()).tolist()
        voxels = inputs.as_tensor()
    slices = voxels[0].detach().movedim(3, 0).to(torch.float32, memory_format=torch.contiguous_format, copy=True)
    return Scan(slices, (across, rows, columns), get_notes(inputs), getattr(network, "card", None))
