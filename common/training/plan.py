"""Work a model's card out from its training scans."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from nibabel.affines import voxel_sizes

from ..data.classes import Classes, Structure, plain
from ..data.formats import location
from ..data.geometry import PLANES, Slicing, acquired_axis, directions, nearest_plane
from ..data.intensity import in_hounsfield_units, is_masked, sample
from ..data.label_files import read_codes, read_segments
from ..data.segments import segment_codes
from ..data.subjects import Subject
from ..errors import InputError
from ..models.loading import load_model
from ..models.own.card import Card
from ..models.own.intensity import fit_window
from ..models.own.model import Model
from ..models.own.networks import build_network, find_divisor, with_defaults
from ..models.segmenter import Segmenter
from ..settings import as_choice, as_count
from .augmentation import RECIPES
from .examples import read_example
from .split import Split
from .survey import Extent, Labelled, surveyed

MAX_CLASSES = 255
UNORIENTED = "The header gives no orientation, so the scan is taken as it is stored. Left and right are unknown."
MAX_DEPTH = 32  # slices in the window of a 3D network


@dataclass(frozen=True)
class Survey:
    """What planning keeps of one subject, so that its memory does not grow with the size of the scans.

    Attributes:
        everywhere: a sample of the intensities.
        labelled: a sample of those inside the structures.
        sizes: by label code.
        complete: whether every voxel is labelled.
    """

    image: Path
    channels: int
    shape: tuple[int, ...]
    affine: np.ndarray
    everywhere: np.ndarray
    labelled: np.ndarray
    sizes: dict[int, Extent]
    complete: bool


def plan_model(
    *,
    split: Split,
    augmentation: str = "robust",
    network: str | None = None,
    network_args: dict[str, Any] | None = None,
    spatial_dims: int = 2,
    max_grid: int = 128,
    plane: str = "axial",
    shading: bool = True,
    seed: int = 0,
) -> Segmenter:
    """An untrained model whose card fits the training subjects.

    Args:
        max_grid: the typical field of view is resampled to at most this many pixels across.
        plane: how to slice when the scans are near-isotropic, and so have no acquired slices.
        shading: false never divides it out.
    """
    if not split.training:  # nothing will be trained; the default model stands in while MONAI inspects the bundle
        return load_model()
    recipe = as_choice("augmentation", augmentation, RECIPES)
    asked = network_args.get("spatial_dims", spatial_dims) if isinstance(network_args, dict) else spatial_dims
    dims = as_choice("spatial_dims", asked, {"2": 2, "3": 3})
    network, context = (network or recipe.network, recipe.context) if dims == 2 else (network or "UNet", 0.0)
    args = {name: value for name, value in with_defaults(network, network_args).items() if name != "spatial_dims"}
    max_grid, default_frame = as_count("max_grid", max_grid, least=32), as_choice("plane", plane, PLANES)
    _check_segments([] if split.names else split.training + split.validation)
    surveys = [_survey(subject, split) for subject in split.training]
    channels, codes = _channels(surveys), sorted({code for survey in surveys for code in survey.sizes})

    frame = _frame(surveys, default_frame)
    slicings = [Slicing.find(survey.affine, survey.shape, frame) for survey in surveys]
    axes = [list(slicing.axes) for slicing in slicings]
    spacings = np.array([voxel_sizes(survey.affine)[order] for survey, order in zip(surveys, axes, strict=True)])
    shapes = np.array([np.array(survey.shape)[order] for survey, order in zip(surveys, axes, strict=True)])
    *extent, length = np.median(spacings * shapes, 0)
    spacing = float(max(np.median(spacings[:, :2]), max(extent) / max_grid))
    thickness = float(max(np.median(spacings[:, 2]), spacing))
    divisor = find_divisor(
        build_network(network, args, channels=channels, classes=len(codes) + 1, dims=dims), channels, dims
    )
    is_ct = channels == 1 and all(in_hounsfield_units(survey.everywhere) for survey in surveys)
    structures = surveyed(
        [Structure(code, split.names.get(code) or f"label {code}") for code in codes],
        [Labelled(survey.sizes, slicing, survey.complete) for survey, slicing in zip(surveys, slicings, strict=True)],
    )

    card = Card(
        network=network,
        network_args=args,
        channels=channels,
        channel_names=split.channels if len(split.channels) == channels else [],
        ignore=split.ignore,
        structures=structures,
        frame=frame.tolist(),
        spacing=spacing,
        grid=[max(2, math.ceil(round(mm / spacing) / divisor)) * divisor for mm in extent],
        divisor=divisor,
        window=fit_window([s.everywhere for s in surveys], [s.labelled for s in surveys]) if is_ct else None,
        training={},
        # Dividing by a blur also flattens a large lesion, and a masked scan has little shading.
        shading=shading and not all(is_masked(survey.everywhere) for survey in surveys),
        context=context,
        depth=math.ceil(min(round(length / thickness), MAX_DEPTH) / divisor) * divisor if dims == 3 else 0,
        thickness=thickness if dims == 3 else None,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(as_count("seed", seed))
        return Model(card)


def _survey(subject: Subject, split: Split) -> Survey:
    (scan, target), names = read_example(subject), split.names
    for note in [*subject.get("notes", ()), *scan.notes, *[UNORIENTED] * (not scan.oriented)]:
        print(f"Warning: '{location(subject['image'])}': {note}")
    named = Classes(structures=[Structure(code, name) for code, name in names.items() if code], ignore=split.ignore)
    values = read_codes(subject["label"], target, named)[subject.get("frame", 0)]
    unlabelled = values == split.ignore if split.ignore else None
    if unlabelled is not None:
        values[unlabelled] = 0
    codes = sorted(set(np.unique_values(values.ravel("K")).tolist()) - {0})
    label = location(subject["label"])
    if len(codes) > MAX_CLASSES or min(codes, default=0) < 0:
        raise InputError(
            f"'{label}' has {len(codes)} values from {codes[0]} to {codes[-1]}; a label has at most "
            f"{MAX_CLASSES}, none negative. Check that images and labels are not swapped."
        )
    if names and (unnamed := [code for code in codes if code not in names]):
        raise InputError(
            f"'{label}' has the label value {unnamed[0]}, and the data set names only {sorted(names)}. "
            "Relabel the file, or add the value to `labels` in dataset.json."
        )
    sizes = {code: Extent.measure(values == code, scan.affine, unlabelled) for code in codes}
    samples = sample(scan.voxels[0], 20_000), sample(scan.voxels[0][values > 0], 20_000)
    complete = unlabelled is None or not unlabelled.any()
    return Survey(location(subject["image"]), len(scan.voxels), scan.shape, scan.affine, *samples, sizes, complete)


def _check_segments(subjects: list[Subject]) -> None:
    """With no names to match them to, a segment's number is its class, so it must be the same in every file."""
    seen: dict[str, tuple[int, Path]] = {}
    for label in (subject["label"] for subject in subjects):
        for segments in read_segments(label, np.eye(4))[:1]:
            for segment, code in zip(segments, segment_codes(segments, None), strict=True):
                first, file = seen.setdefault(plain(segment.name), (code, location(label)))
                if first != code and file != location(label):
                    raise InputError(
                        f"one segment is number {first} in '{file}', and {code} in '{location(label)}'. Add a "
                        "dataset.json whose `labels` have the segments' names, so that they are matched by name."
                    )


def _channels(surveys: list[Survey]) -> int:
    ((usual, _),) = Counter(survey.channels for survey in surveys).most_common(1)
    for survey in surveys:
        if survey.channels != usual:
            raise InputError(f"'{survey.image}' has {survey.channels} channels, and most scans {usual}. Remove it.")
    return usual


def _frame(surveys: list[Survey], default: np.ndarray) -> np.ndarray:
    """The axes of the scan whose acquired slices are the most typical, or `default` if most scans have none."""
    acquired = [(s, axis) for s in surveys if (axis := acquired_axis(s.affine, s.shape)) is not None]
    if 2 * len(acquired) < len(surveys):
        return default
    normals = np.array([directions(survey.affine)[axis] for survey, axis in acquired])
    typical, axis = acquired[np.abs(normals @ normals.T).sum(1).round(6).argmax()]
    return Slicing.find(typical.affine, typical.shape, nearest_plane(typical.affine, axis)).frame(typical.affine)
