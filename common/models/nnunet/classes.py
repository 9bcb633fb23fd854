"""An nnU-Net's classes, with what its folder says of their shapes."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ...data.classes import Structure
from ...data.description import read_json
from ...errors import InputError
from .plans import Plans

LARGEST = "remove_all_but_largest_component_from_segmentation"
LEAST_CASES = 3  # for a spread of volumes


def read_structures(plans: Plans, summaries: Iterable[Path], largest_components: list[list[int]]) -> list[Structure]:
    """In the order of the network's channels."""
    labels = {name: _flat(values) for name, values in plans.labels.label_dict.items() if name != "ignore"}
    named = [(name, values) for name, values in labels.items() if values != [0]]
    if plans.labels.has_regions:
        codes = [int(code) for code in plans.labels.regions_class_order]
    else:
        named.sort(key=lambda entry: entry[1])
        if (codes := [values[0] for _, values in named]) != list(range(1, len(named) + 1)):
            raise InputError(f"its dataset.json must number its labels from 0 without gaps, but has {codes}.")
    counts, voxel = _voxel_counts(summaries), np.prod(plans.manager.original_median_spacing_after_transp)
    structures = []
    for code, (name, values) in zip(codes, named, strict=True):
        known: dict[str, Any] = {"one_piece": values in largest_components or None}
        cases = np.array(counts[tuple(values)])
        if np.count_nonzero(cases) >= LEAST_CASES:  # rough, as each case was counted in voxels of its own
            sizes = np.log(voxel * cases[cases > 0])
            known |= {"log_size_mean": [float(sizes.mean())], "log_size_std": [float(sizes.std())]}
            known |= {"always": bool(cases.all())}
        structures.append(Structure(code, name, holds=[value for value in values if value != code], **known))
    return structures


def read_postprocessing(path: Path) -> list[list[int]]:
    """From `postprocessing.json`. The pickle beside it says the same, and could run code."""
    content, steps = read_json(path), []
    for name, arguments in zip(content["postprocessing_fns"], content["postprocessing_kwargs"], strict=True):
        if name != LARGEST or arguments.get("background_label"):
            raise InputError(f"'{path}' names the step '{name}', and only nnU-Net's own is supported. Move it away.")
        steps.append(_flat(arguments["labels_or_regions"]))
    return steps


def _voxel_counts(summaries: Iterable[Path]) -> dict[tuple[int, ...], list[int]]:
    """By the values of a class, its true size in each validation case."""
    counts = defaultdict(list)
    for path in summaries:
        for case in read_json(path).get("metric_per_case", []):
            for key, metrics in case["metrics"].items():
                counts[tuple(_flat(ast.literal_eval(key.replace("np.int64", ""))))].append(metrics["n_ref"])
    return counts


def _flat(values: Any) -> list[int]:
    return sorted({v for value in values for v in _flat(value)}) if isinstance(values, list | tuple) else [int(values)]
