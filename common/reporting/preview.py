"""Pictures of a few slices of one subject, as plain data for the page. They are image data of the scan."""

import base64
import io
from collections.abc import Callable
from typing import Any

import numpy as np
from contourpy import contour_generator
from nibabel.affines import voxel_sizes
from nibabel.orientations import io_orientation
from PIL import Image, ImageOps

from ..data.classes import Classes
from ..data.labels import holding
from ..shape import bounding_box

PIXELS = 224  # most across a picture
SURROUNDINGS = 0.35  # shown on each side of the structures, as a share of their extent


def make_preview(
    *,
    card: Classes,
    affine: np.ndarray,
    axis: int,
    slices: list[int],
    images: dict[str, np.ndarray],
    masks: dict[str, np.ndarray],
    doubt: np.ndarray,
) -> dict[str, Any]:
    """All arrays hold just `slices` along `axis`, in the file's own axis order.

    Args:
        images: the `scan` and any `clone`.
        masks: label codes `before` and `after` adaptation, and any `truth`.
        doubt: from 0 to 1.
    """
    show, spacing, marks = _display(affine, axis)
    window = _window(np.logical_or.reduce([show(mask) > 0 for mask in masks.values()]), spacing)
    panels = {name: _grey(show(image)[window]) for name, image in images.items()}
    panels["uncertainty"] = (255 * show(doubt)[window].clip(0, 1)).astype(np.uint8)
    _, rows, columns = panels["scan"].shape
    return {
        "pixels": [columns, rows],
        "mm": [round(columns * spacing[1], 2), round(rows * spacing[0], 2)],
        "marks": marks,
        "slices": [
            {"index": index}
            | {name: _jpeg(panel[n], colour=name == "uncertainty") for name, panel in panels.items()}
            | {name: _outlines(show(mask)[window][n], card) for name, mask in masks.items()}
            for n, index in enumerate(slices)
        ],
    }


def _display(affine: np.ndarray, axis: int) -> tuple[Callable, np.ndarray, str]:
    """How to lay a volume out as radiologists see it.

    Also returns the spacing of the rows and columns, and the orientation marks, clockwise from the top.
    """
    anatomical, signs = io_orientation(affine).astype(int).T
    across, down = sorted({0, 1, 2} - {axis}, key=lambda a: anatomical[a])
    flips = [n for n, a in enumerate((down, across), 1) if signs[a] > 0]  # right and down run toward L, P or I
    marks = "RAS"[anatomical[down]] + "LPI"[anatomical[across]] + "LPI"[anatomical[down]] + "RAS"[anatomical[across]]
    return (
        lambda volume: np.flip(volume.transpose(axis, down, across), tuple(flips)),
        voxel_sizes(affine)[[down, across]],
        marks,
    )


def _window(structures: np.ndarray, spacing: np.ndarray) -> tuple[slice, ...]:
    """A square around the structures, and at least 40 % of the slice."""
    if not structures.any():
        return (slice(None),) * 3
    ends, whole = np.array([[s.start, s.stop] for s in bounding_box(structures)[1:]]), structures.shape[1:]
    side = max((1 + 2 * SURROUNDINGS) * max(np.diff(ends)[:, 0] * spacing), 0.4 * max(whole * spacing))
    sizes = np.clip(np.ceil(side / spacing), 2, whole).astype(int)
    starts = np.clip((ends.sum(1) - sizes) // 2, 0, whole - sizes)
    return (slice(None), *(slice(start, start + size) for start, size in zip(starts, sizes, strict=True)))


def _grey(image: np.ndarray) -> np.ndarray:
    finite = image[np.isfinite(image)]
    low, high = np.percentile(finite, (0.5, 97.5)) if finite.size else (0, 1)
    return (255 * ((np.nan_to_num(image, nan=low).clip(low, high) - low) / max(high - low, 1e-12))).astype(np.uint8)


def _jpeg(plane: np.ndarray, *, colour: bool) -> str:
    picture = Image.fromarray(np.ascontiguousarray(plane))
    picture.thumbnail((PIXELS, PIXELS))
    if colour:  # dark blue to yellow, in order of lightness
        picture = ImageOps.colorize(picture, black="#00204d", mid="#7c7b78", white="#ffea46")
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()


def _outlines(codes: np.ndarray, card: Classes) -> list[str]:
    """An SVG path per class, in pixels of the window."""
    paths = []
    for structure in card.structures:
        region = np.pad(holding(codes, structure.values), 1)
        lines: Any = contour_generator(z=region).lines(0.5) if region.any() else []
        longest = sorted(lines, key=len, reverse=True)[:40]  # noise must not swell the page
        paths.append("".join(_path(line - 0.5) for line in longest))
    return paths


def _path(points: np.ndarray) -> str:
    steps = np.diff(points[:: 1 + len(points) // 300], axis=0)
    return f"M{points[0, 0]:g} {points[0, 1]:g}l{' '.join(f'{step:g}' for step in steps.ravel())}z"
