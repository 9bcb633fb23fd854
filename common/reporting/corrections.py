"""Masks that a user has corrected in an output folder: notice them, say so in the report, and never lose them."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..data.classes import Classes
from ..data.formats import DATA_FILES, extension
from ..data.io import read_volume
from ..data.label_files import Target, read_codes
from ..data.labels import millilitres
from ..data.search import CORRECTED
from ..errors import InputError, UnreadableError
from ..files import sha256
from .subject_files import SubjectFiles, mask_sha256

OF_THE_METHOD: dict[str, Any] = {"quality": None, "classes": {}, "warnings": [], "frames": [], "volumes_ml": {}}


def review(files: SubjectFiles, classes: Classes) -> None:
    """Bring the report into line with the mask that is there now. An unreadable one is renamed, and made again."""
    if not (path := files.volume_path("pred")).exists():
        return
    stored = files.read_report()
    report = {key: value for key, value in stored.items() if key not in ("edited", "edited_sha256", "unedited")}
    report |= stored.get("unedited", {})
    try:
        masks, affine = read_mask(files, classes)
    except UnreadableError:
        path.replace(damaged(path))
        return
    if (digest := mask_sha256(masks)) != report.get("mask_sha256"):
        each = [millilitres(mask, affine, classes) for mask in masks]
        volumes = each[0] if len(each) == 1 else {name: [frame[name] for frame in each] for name in each[0]}
        own = {key: report[key] for key in OF_THE_METHOD if key in report}
        report |= {key: OF_THE_METHOD[key] for key in own} | {"volumes_ml": volumes}
        report |= {"edited": True, "edited_sha256": digest, "unedited": own}
    if report != stored:
        for outdated in filter(lambda path: _is_our_dicom(path, stored), files.existing()):
            outdated.unlink()
        files.write_report(report)


def corrected_mask(files: SubjectFiles, classes: Classes) -> Path | None:
    """The mask, if it is not as its run wrote it, or else the latest that `clear` has set aside. Nothing is written."""
    path = files.volume_path("pred")
    if path.exists() and mask_sha256(read_mask(files, classes)[0]) != files.read_report()["mask_sha256"]:
        return path
    moved = (folder / path.name for folder in files.output_dir.glob(f"{CORRECTED}/*"))
    return max(filter(Path.exists, moved), key=lambda file: file.stat().st_mtime, default=None)


def read_mask(files: SubjectFiles, classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    """Its (frames, X, Y, Z) codes and its affine. It is read as a label is, since a viewer may have saved it."""
    grid = files.read_report()["grid"]
    scan = Target(tuple(grid["shape"]), np.array(grid["affine"]), frames=grid["frames"])
    return read_codes(files.volume_path("pred"), scan, classes).clip(0), scan.affine


def damaged(path: Path) -> Path:
    return path.with_name(f"{path.name}.damaged")


def clear(files: SubjectFiles) -> None:
    """Remove an earlier result. A mask that is not as its run wrote it moves to a folder of its own."""
    report, paths = files.read_report(), files.existing()
    masks = [path for path in paths if path.name.startswith(f"{files.folder.name}_seg")]
    for path in masks:
        if _may_hold_work(path, report):
            data = [file for file in masks if file.name.endswith(DATA_FILES) and extension(path) in (".nhdr", ".mhd")]
            (target := files.output_dir / CORRECTED / sha256(path, *data)[:8]).mkdir(parents=True, exist_ok=True)
            for file in (path, *data):
                file.replace(target / file.name)
            print(f"Moved the corrected mask '{path}' to '{target}'.")
    for path in paths:
        path.unlink(missing_ok=True)


def _may_hold_work(path: Path, report: dict[str, Any]) -> bool:
    """What we cannot read, another program may."""
    if path.suffix == ".dcm":
        return not _is_our_dicom(path, report)
    if not extension(path):
        return path.suffix == ".damaged"
    try:
        mask = read_volume(path)
    except InputError:
        return True
    if "mask_sha256" in report:
        return mask_sha256(np.rint(mask.voxels)) != report["mask_sha256"]
    volume = np.count_nonzero(mask.voxels) * abs(np.linalg.det(mask.affine)) / 1000  # all that an older report tells
    return not math.isclose(volume, sum(report.get("volumes_ml", {}).values()), rel_tol=1e-6)


def _is_our_dicom(path: Path, report: dict[str, Any]) -> bool:
    return path.suffix == ".dcm" and sha256(path) in report.get("dicom_seg_sha256", ())
