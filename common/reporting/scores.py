"""`metrics.csv` and `metrics_summary.csv`. Masks are scored from their files, after all of them are written."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from nibabel.affines import voxel_sizes

from ..data.classes import Classes
from ..data.io import read_volume
from ..data.label_files import Target
from ..data.labels import as_indices, class_boxes, holding, read_classes
from ..data.subjects import Subject
from ..shape import enclosing
from .metrics import DISTANCES, score
from .tables import Table

METRICS = ["subject", "class", "dice", *DISTANCES, "note", "frame"]
MEANS = ["class", "dice", *DISTANCES, "rows", "rows_in_dice", "rows_in_distances", "left_out"]


def score_subject(mask: Path, subject: Subject, card: Classes) -> list[dict[str, Any]]:
    """One row per class, and per labelled frame. Voxels that the label marks as unlabelled are left out of both."""
    volume = read_volume(mask)
    scan = Target(volume.shape, volume.affine, volume.oriented, len(volume.voxels))
    masks = as_indices(volume.voxels.astype(np.int32), card.values)
    del volume
    rows = []
    for frame, (ours, truth) in enumerate(zip(masks, read_classes(subject, scan, card), strict=True)):
        if (unlabelled := truth == len(card.values)).all() and scan.frames > 1:
            continue
        ours[unlabelled] = 0
        boxes = [class_boxes(indices, card) for indices in (ours, truth)]
        for k, structure in enumerate(card.structures, 1):
            box = enclosing(found[k] for found in boxes if k in found) or (slice(0),) * 3
            pair = (holding(indices[box], card.parts(k)) for indices in (ours, truth))
            scores = score(next(pair), next(pair), voxel_sizes(scan.affine))
            rows.append({"class": structure.name, "frame": frame if scan.frames > 1 else ""} | scores)
    return rows


def means(metrics: Table) -> list[dict[str, Any]]:
    """The mean of each class and of all, with the number of rows behind it and why any are not."""
    rows = metrics.read()
    groups = {name: [row for row in rows if row["class"] == name] for name in dict.fromkeys(r["class"] for r in rows)}
    result = []
    for name, group in [*groups.items(), ("all classes", rows)]:
        values = {column: [float(row[column]) for row in group if row[column]] for column in ("dice", *DISTANCES)}
        notes = [row["note"] for row in group if row["note"]]
        result.append(
            {"class": name, "rows": len(group), "rows_in_dice": len(values["dice"])}
            | {"rows_in_distances": len(values[DISTANCES[0]])}
            | {"left_out": "; ".join(f"{notes.count(note)} {note}" for note in sorted(set(notes)))}
            | {column: fmean(numbers) for column, numbers in values.items() if numbers}
        )
    return result
