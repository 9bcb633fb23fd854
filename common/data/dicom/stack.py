"""The checks that make a grid of a series' frames, whichever files they came in."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec

from ...errors import InputError
from ..limits import check_size
from ..volume import LPS_TO_RAS, colour, no_spacing
from .headers import Frame, Role
from .series import Series

TOLERANCE = 0.1  # of the slice spacing: how far a slice may lie from where the fitted grid puts it
ROUNDING_MM = 0.06  # or this far, as some scanners give positions to 0.1 mm


@dataclass(frozen=True)
class Stack:
    """Each of `volumes` has its frames by ascending position along their normal.

    Attributes:
        sorted_blindly: whether nothing told which frame at a position belongs to which volume.
    """

    volumes: list[list[Frame]]
    affine: np.ndarray
    oriented: bool
    notes: list[str]
    sorted_blindly: bool = False


def make_stack(series: Series) -> Stack:
    frames, notes = _choose_frames(series)
    first = frames[0]
    if len(first.spacing) != 2 or not min(first.spacing) > 0:
        raise no_spacing()
    if lost := next((f for f in frames if len(f.position) != 3 or len(f.cosines) != 6), None):
        if len(frames) > 1:
            raise InputError(f"gives no position or orientation for {lost.name}. Export the original series.")
        affine = np.diag([*first.spacing, _thickness(first, notes), 1])
        return Stack([frames], LPS_TO_RAS @ affine, False, notes)

    axes = plane_axes(first)
    places = _by_position(frames, axes[:, 2])
    volumes, blindly = _by_volume(places)
    if len(places) == 1:
        origin, step = np.array(first.position), axes[:, 2] * _thickness(first, notes)
    else:
        origin, step = _fit(places, axes[:, 2], min(first.spacing))
    affine = from_matvec(np.c_[axes[:, :2] * first.spacing, step], origin)
    return Stack(volumes, LPS_TO_RAS @ affine, True, notes, blindly)


def plane_axes(frame: Frame) -> np.ndarray:
    """As columns, the directions of a frame's rows and columns and its normal, rid of the header's rounding."""
    along, down = np.reshape(frame.cosines, (2, 3))
    left, sizes, right = np.linalg.svd(np.c_[along, down, np.cross(along, down)])
    if not np.allclose(sizes, 1, atol=0.05):
        raise InputError(f"has no valid orientation in {frame.name}. Export it again.")
    return left @ right


def _choose_frames(series: Series) -> tuple[list[Frame], list[str]]:
    notes = []
    for stray in series.strays:
        if stray.role is Role.DAMAGED:
            raise InputError(f"has a damaged DICOM file, '{stray.file.name}'. Export it again, or remove it.")
        notes.append(f"'{stray.file.name}' is a link to a file that is gone. If that was an end slice, it is missing.")
    frames = series.stacks[0]
    if not series.has_main_stack:
        raise InputError(
            f"is not one stack of parallel slices: {series.stacks[1][0].name} has another plane, size or spacing than "
            f"{frames[0].name}. Give each stack a folder of its own."
        )
    used = {frame.file for frame in frames}
    for instance in (instance for instance in series.instances if instance.file in used):
        check_size((*frames[0].shape, max(instance.count, len(frames))))
        if instance.colour:
            raise colour()
        if instance.count != len(instance.frames):
            raise InputError(f"does not say where each frame of '{instance.file.name}' lies. Export it again.")
    if "MOSAIC" in frames[0].types:
        raise InputError("is a Siemens mosaic, whose slices are tiles of one picture. Convert it with dcm2niix.")
    for stack in series.stacks[1:]:
        notes.append(f"Left out {stack[0].name}: it has another plane, size or spacing than the rest of its series.")
    return frames, notes


def _thickness(frame: Frame, notes: list[str]) -> float:
    if given := [abs(mm) for mm in (*frame.thickness, *frame.interval) if abs(mm) > 0]:
        return given[0]
    notes.append("The header gives no slice thickness, so the volumes are those of a 1 mm slice.")
    return 1.0


def _by_position(frames: list[Frame], normal: np.ndarray) -> list[list[Frame]]:
    """The frames at each position, which must be as many everywhere."""
    heights = np.array([frame.position for frame in frames]) @ normal
    order = np.argsort(heights, kind="stable")
    runs = np.split(order, 1 + np.flatnonzero(np.diff(heights[order]) > min(0.1, min(frames[0].spacing) / 4)))
    places = [[frames[n] for n in run] for run in runs]
    usual = min(Counter(map(len, places)).items(), key=lambda entry: (-entry[1], entry[0]))[0]
    if odd := next((place for place in places if len(place) != usual), None):
        if usual == 1:
            raise InputError(f"has two slices at one position, {odd[0].name} and {odd[1].name}. Keep one of them.")
        raise InputError(
            f"has {usual} frames or echoes at most positions, and {len(odd)} at that of {odd[0].name}. Add what is "
            "missing, or keep one volume."
        )
    return places


def _by_volume(places: list[list[Frame]]) -> tuple[list[list[Frame]], bool]:
    """Also whether that took the order of storage, where it follows no pattern."""
    places = [sorted(place, key=lambda f: (f.kind, f.time, f.stored)) for place in places]
    volumes = [list(volume) for volume in zip(*places, strict=True)]
    if len(volumes) == 1:
        return volumes, False
    if len({frame.kind for frame in places[0]}) > 1:
        for first, frame in ((volume[0], frame) for volume in volumes for frame in volume):
            if frame.kind != first.kind:
                raise InputError(f"has other echoes or image types at {frame.name} than at {first.name}. Keep one.")
    if all(len({(frame.kind, frame.time) for frame in place}) == len(place) for place in places):
        return volumes, False
    return volumes, not (_stored_in_turn(places) or _stored_in_turn(volumes))


def _stored_in_turn(groups: list[list[Frame]]) -> bool:
    spans = sorted((min(stored := [frame.stored for frame in group]), max(stored)) for group in groups)
    return all(last < first for (_, last), (first, _) in itertools.pairwise(spans))


def _fit(places: list[list[Frame]], normal: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """The first slice's position and the step to the next, which is not along the normal if the gantry was tilted."""
    index = np.arange(len(places))
    positions = np.array([[frame.position for frame in place] for place in places])
    step, origin = np.polyfit(index, positions.mean(1), 1)
    offsets = positions - (origin + index[:, None] * step)[:, None]
    along, apart = np.abs(offsets @ normal).max(1), step @ normal
    if along.max() > max(TOLERANCE * apart, min(ROUNDING_MM, apart / 5)):
        gaps = np.diff(heights := positions[:, 0] @ normal)
        usual = np.quantile(gaps, 0.5, method="lower")
        if abs(gaps[n := int(np.abs(gaps - usual).argmax())] - usual) > 2 * TOLERANCE * usual:
            raise InputError(
                f"has a gap of {gaps[n]:.3g} mm between {places[n][0].name} and {places[n + 1][0].name} (at "
                f"{heights[n]:.4g} mm along the normal), where its other slices are {usual:.3g} mm apart. Add the "
                "missing slices."
            )
        raise InputError(
            f"has uneven gaps, from {gaps.min():.3g} to {gaps.max():.3g} mm, that add up: "
            f"{places[along.argmax()][0].name} lies {along.max():.3g} mm from where evenly spaced slices would. "
            "Resample the series, or keep one part."
        )
    aside = np.linalg.norm(offsets - (offsets @ normal)[..., None] * normal, axis=2).max(1)
    if aside.max() > max(pixel / 2, 2 * ROUNDING_MM):
        raise InputError(
            f"has slices that are not in line: {places[aside.argmax()][0].name} lies {aside.max():.3g} mm to the side. "
            "Resample the series."
        )
    if np.linalg.norm(tilt := step - apart * normal) * index[-1] < pixel / 10:  # it is rounding
        step, origin = step - tilt, origin + tilt * index.mean()
    return origin.round(9), step.round(9)
