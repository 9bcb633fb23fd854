"""What the inferer or the report must know about a scan.

It travels in the scan's `meta["notes"]` as a JSON string, the one form that survives MONAI's collation and MONAI
Label's lack of it.
"""

import json
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.affines import apply_affine

Data = Mapping[Hashable, Any]


def get_notes(tensor: torch.Tensor) -> dict[str, Any]:
    notes = getattr(tensor, "meta", {}).get("notes", "{}")
    return json.loads(notes if isinstance(notes, str) else notes[0])


def add_notes(tensor: MetaTensor, **notes: Any) -> None:
    tensor.meta["notes"] = json.dumps(get_notes(tensor) | notes)


def note_slices(volume: MetaTensor, scan: MetaTensor, *, across: int, file_axis: int) -> None:
    """Note which of the file's slices each slice of the preprocessed volume lies in, and the other way round."""
    to_file = np.linalg.inv(scan.affine.numpy()) @ volume.affine.numpy()
    add_notes(
        volume,
        across=across,
        slice_axis=file_axis,
        file_slices=_nearest(to_file, volume.shape[1:], across, file_axis),
        model_slices=_nearest(np.linalg.inv(to_file), scan.shape[1:], file_axis, across),
    )


def pick(values: np.ndarray, indices: list[int]) -> np.ndarray:
    """Boolean `values` at noted slice indices; false where one lies outside."""
    inside = (np.array(indices) >= 0) & (np.array(indices) < len(values))
    return values.take(indices, mode="clip") & inside


def _nearest(affine: np.ndarray, shape: torch.Size, axis: int, other_axis: int) -> list[int]:
    centres = np.tile((np.array(shape) - 1) / 2, (shape[axis], 1))
    centres[:, axis] = np.arange(shape[axis])
    return np.floor(apply_affine(affine, centres)[:, other_axis] + 0.4999).astype(int).tolist()
