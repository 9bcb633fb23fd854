"""Segment the frames of a cine, or a scan's echoes, one by one, and join their results."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import torch
from monai.transforms import MapTransform

from ..models.segmenter import ModelCard
from .transforms import Data


class SplitFramesd(MapTransform):
    """For a model of one channel, turn a subject with several volumes into a list, over which `Compose` maps."""

    def __init__(self, keys: str, card: ModelCard) -> None:
        super().__init__(keys)
        self.card = card

    def __call__(self, data: Data) -> Data | list[Data]:
        (key,) = self.keys
        scan = data[key]
        if len(scan) == 1 or self.card.channels != 1 or not scan.meta["separable"] or "subject" not in data:
            return data  # which includes MONAI Label's requests: it could not return such a mask
        return [{**data, key: scan[n : n + 1], "frame": n, "frames": len(scan)} for n in range(len(scan))]


def join_frames(outputs: list[dict[str, Any]]) -> dict[str, Any]:
    """From what post-processing gave for each frame. `found` becomes the list of them."""
    found = [output["found"] for output in outputs]
    if len(outputs) == 1:
        return outputs[0] | {"found": found}
    reports = [output["result"] for output in outputs]
    warned = defaultdict(list)
    for n, report in enumerate(reports):
        for warning in report["warnings"]:
            warned[warning].append(str(n))
    joined = {key: sum(report[key] for report in reports) for key in ("seconds", "steps", "non_finite_voxels")}
    joined["quality"] = fmean(report["quality"] for report in reports)
    joined["warnings"] = [f"Frame {', '.join(ns)}: " * (len(ns) < len(reports)) + text for text, ns in warned.items()]
    joined["volumes_ml"] = {
        name: [report["volumes_ml"][name] for report in reports] for name in reports[0]["volumes_ml"]
    }
    joined["frames"] = [
        {key: report[key] for key in ("quality", "classes", "volumes_ml", "warnings")} for report in reports
    ]
    worst = min(range(len(reports)), key=lambda n: reports[n]["quality"])
    pred = torch.cat([output["pred"].as_tensor() for output in outputs])
    return outputs[worst] | {"pred": pred, "found": found, "result": reports[worst] | joined | {"shown_frame": worst}}
