"""Gather what a subject's preview shows, from its finished result and its files."""

import contextlib
from typing import Any

import numpy as np
import torch

from ..data.label_files import Target, read_codes
from ..data.subjects import Subject
from ..errors import InputError
from ..methods.results import Result
from ..models.segmenter import ModelCard
from ..shape import whole
from .preview import make_preview


def preview_subject(subject: Subject, output: dict[str, Any], card: ModelCard) -> dict[str, Any]:
    """From what the evaluator made of it. Of several frames, the one that it names is shown."""
    frames, frame = output["pred"].numpy(), output["result"].get("shown_frame", 0)
    found: Result = output["found"][frame]
    placement, axis, mask = found.placement, found.placement.file_axis, frames[frame]
    slices, everything = _choose_slices(mask, found), whole(placement.shape)
    boxes = [(*everything[:axis], slice(n, n + 1), *everything[axis + 1 :]) for n in slices]
    images = {"scan": torch.cat([output["picture"][box] for box in boxes], axis).float().numpy()}
    target = Target(placement.shape, placement.affine, output["image"].meta["oriented"], len(frames))
    if found.clone is not None:
        images["clone"] = torch.cat([placement.to_file(found.clone[:1], box)[0] for box in boxes], axis).numpy()
    masks = dict.fromkeys(("before", "after"), _take(mask, slices, axis))
    if found.source is not found.prediction:
        source, order = card.restoration(found.source, placement), card.painting_order(found.source)
        masks["before"] = np.concatenate([source.mask(card.codes, order, box) for box in boxes], axis)
    if "label" in subject:
        with contextlib.suppress(InputError):  # scoring will say what is wrong with the label
            masks["truth"] = _take(read_codes(subject["label"], target, card)[frame], slices, axis)
    restoration = card.restoration(found.prediction, placement)
    doubt = torch.cat([_doubt(restoration.probabilities(box), card.overlapping) for box in boxes], axis).numpy()
    return make_preview(
        card=card, affine=placement.affine, axis=axis, slices=slices, images=images, masks=masks, doubt=doubt
    )


def _choose_slices(mask: np.ndarray, found: Result) -> list[int]:
    """Near both ends and the middle of the mask, and where it is doubted or else least sure."""
    placement, count = found.placement, found.prediction.shape[0]
    areas = np.count_nonzero(mask, tuple({0, 1, 2} - {placement.file_axis}))
    cumulative = np.cumsum(areas if areas.any() else np.ones_like(areas))
    doubt = np.zeros(count)
    for region in found.prediction.regions.values():
        doubt += region.voxels[(region.probs > 0.1) & (region.probs < 0.9)].sections[0]
    least_sure = np.flatnonzero(placement.slices_to_file(np.arange(count) == doubt.argmax()))[:1]
    if doubted := [verdict for verdict in found.report.verdict.classes.values() if verdict.check_slices]:
        least_sure = np.array([sum(min(doubted, key=lambda verdict: verdict.quality or 0).check_slices) // 2])
    return sorted(
        {*np.searchsorted(cumulative, np.array([0.07, 0.5, 0.93]) * cumulative[-1]).tolist(), *least_sure.tolist()}
    )


def _doubt(probabilities: torch.Tensor, overlapping: bool) -> torch.Tensor:
    if overlapping:
        return (1 - (2 * probabilities[1:] - 1).abs()).amax(0)
    first, second = probabilities.topk(2, 0).values
    return 1 - (first - second)


def _take(volume: np.ndarray, slices: list[int], axis: int) -> np.ndarray:
    return volume[(slice(None),) * axis + (slices,)]  # `np.take` would first copy the volume into C order
