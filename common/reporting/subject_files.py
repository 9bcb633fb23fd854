"""One subject's report, mask and other volumes in an output folder."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.formats import DATA_FILES, ITK, NIFTI, mask_extension
from ..data.io import write_volume
from ..data.subjects import Subject
from ..files import atomic

VOLUMES = {"pred": "seg", "probabilities": "prob", "clone": "clone"}  # and the end of each one's name
_VOLUME_ENDS = "|".join(map(re.escape, (*NIFTI, *ITK, *DATA_FILES, ".dcm")))
_OURS = re.compile(rf"(seg|prob|clone)(_frame\d+)?({_VOLUME_ENDS})(\.damaged)?|(preview|report)\.json")


@dataclass(frozen=True)
class SubjectFiles:
    output_dir: Path
    subject: Subject

    @property
    def folder(self) -> Path:
        return self.output_dir / self.subject["subject"]

    @property
    def report_path(self) -> Path:
        return self._path("report.json")

    @property
    def preview_path(self) -> Path:
        return self._path("preview.json")

    def volume_path(self, key: str) -> Path:
        return self._path(VOLUMES[key] + mask_extension(self.subject["image"]))

    def dicom_paths(self, frames: int) -> list[Path]:
        return [self._path(f"seg_frame{n:03d}.dcm") for n in range(frames)] if frames > 1 else [self._path("seg.dcm")]

    def existing(self) -> list[Path]:
        """The files that any run may have written for it, in whatever format, the report last."""
        start = self._path("").name
        found = [p for p in self.folder.glob("*") if p.name.startswith(start) and _OURS.fullmatch(p.name[len(start) :])]
        return sorted(found, key=lambda path: (path == self.report_path, path))

    def read_report(self) -> dict[str, Any]:
        return _read(self.report_path)

    def read_preview(self) -> dict[str, Any]:
        return _read(self.preview_path)

    def write_report(self, report: dict[str, Any]) -> None:
        with atomic(self.report_path) as partial:
            partial.write_text(json.dumps(report, indent=1))

    def write_preview(self, preview: dict[str, Any]) -> None:
        with atomic(self.preview_path) as partial:
            partial.write_text(json.dumps(preview))

    def write_volume(self, key: str, voxels: np.ndarray, affine: np.ndarray) -> None:
        write_volume(self.volume_path(key), voxels, affine, like=self.subject["image"])

    def _path(self, end: str) -> Path:
        return self.folder / f"{self.subject['subject']}_{end}"


def mask_sha256(masks: np.ndarray) -> str:
    """Of (frames, X, Y, Z) codes themselves, so that a viewer that saves them again unchanged changes nothing."""
    digest = hashlib.sha256(str(masks.shape).encode())
    for plane in (plane for mask in masks for plane in mask.T):
        filled = np.flatnonzero(plane := plane.ravel())
        digest.update(np.stack([filled, plane[filled]]).astype("<i4").tobytes() + b"/")
    return digest.hexdigest()


def _read(path: Path) -> dict[str, Any]:
    """Empty if there is nothing that can be read."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
