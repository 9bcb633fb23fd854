"""Gather what a subject's preview shows, from the evaluator's output and the subject's files."""

import contextlib
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from monai.data import MetaTensor
from nibabel.affines import apply_affine
from torch import nn

from ..adaptation.patches import make_runner
from ..data.labels import read_codes
from ..data.notes import get_notes
from ..data.subjects import Subject
from ..data.transforms import ToMaskd
from ..data.volumes import read_volume
from ..errors import InputError
from ..inferers.source import as_scan
from .preview import choose_slices, make_preview


def preview_subject(subject: Subject, output: dict[str, Any], network: Any) -> dict[str, Any]:
    (scan, *_), affine = read_volume(subject["image"])
    axis = output["result"]["slice_axis"]
    (mask,), probabilities = (output[key].as_tensor().cpu().numpy() for key in ("pred", "probabilities"))
    slices = choose_slices(mask, probabilities[0], axis)
    images, masks = {"scan": scan}, {"after": mask}
    if "clone" in output:
        images["clone"] = output["clone"].as_tensor()[0].cpu().numpy()
    with contextlib.suppress(InputError):  # scoring will say what is wrong with the label
        masks |= {"truth": read_codes(subject["label"], scan.shape, affine)} if "label" in subject else {}
    before = _unadapted(output["image"], network, affine, scan.shape, axis, slices)
    return make_preview(
        card=network.card,
        affine=affine,
        axis=axis,
        slices=slices,
        images={name: _take(image, slices, axis) for name, image in images.items()},
        masks={"before": before} | {name: _take(codes, slices, axis) for name, codes in masks.items()},
        probabilities=_take(probabilities, slices, axis + 1),
    )


def _take(volume: np.ndarray, slices: list[int], axis: int) -> np.ndarray:
    return volume[(slice(None),) * axis + (slices,)]  # `np.take` would first copy the volume into C order


@torch.no_grad()
def _unadapted(
    volume: MetaTensor, network: nn.Module, affine: np.ndarray, shape: tuple[int, ...], axis: int, slices: list[int]
) -> np.ndarray:
    """The source network's label codes on some of the file's slices, predicting no more slices than it must."""
    scan, order = as_scan(volume[None], network, {}), get_notes(volume)["model_slices"]
    batch = torch.tensor([order[index] for index in slices]).clamp(0, len(scan.slices) - 1)
    probs = make_runner(network, scan, tuned=False).glance(batch).cpu()

    points = np.stack(
        np.meshgrid(*(slices if a == axis else np.arange(n) for a, n in enumerate(shape)), indexing="ij"), -1
    )
    in_volume = apply_affine(np.linalg.inv(volume.affine.numpy()) @ affine, np.moveaxis(points, axis, 0))
    grid = (2 * np.delete(in_volume, scan.across, -1) + 1) / probs.shape[2:] - 1
    classes = F.grid_sample(probs, torch.from_numpy(grid).float().flip(-1), align_corners=False)
    assert scan.card is not None
    return ToMaskd("pred", scan.card).codes_of(classes.movedim(0, 1 + axis))
