"""A 3D shape without its place and size: a mask on a small cube that spans its centroid ± a few standard deviations."""

import base64
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from nibabel.affines import from_matvec

from ..shape import moments_of, sections
from .resampling import resample

CUBE = (20, 20, 20)
SPAN = 2.8  # standard deviations on each side of the centroid


def cube_to_mask(mask: np.ndarray) -> np.ndarray:
    """4 × 4, from an index of the cube to one of a mask that is not empty."""
    centre, spread = moments_of(sections(mask))
    step = 2 * SPAN * spread / CUBE
    return from_matvec(np.diag(step), centre - step * (np.array(CUBE) - 1) / 2)


def sketch(mask: np.ndarray) -> np.ndarray:
    padded = np.pad(mask, 1)
    return resample(torch.from_numpy(padded)[None].float(), cube_to_mask(padded), CUBE)[0].numpy() > 0.5


def pack(cube: np.ndarray) -> str:
    return base64.b64encode(np.packbits(cube).tobytes()).decode()


@lru_cache(128)
def unpack(sketches: tuple[str, ...]) -> np.ndarray:
    """One row of zeros and ones for each."""
    return np.array([np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8)) for text in sketches], np.float32)


def overlaps(cubes: np.ndarray, others: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """The Dice of each row with each other row."""
    others = np.asarray(others, np.float32)
    return 2 * cubes @ others.T / np.maximum(cubes.sum(1)[:, None] + others.sum(1), 1)
