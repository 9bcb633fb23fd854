"""One subject's report, mask and other volumes in an output folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..data.subjects import Subject
from ..data.volumes import DATA_FILES, extension, write_volume
from ..files import atomic

VOLUMES = {"pred": "seg", "probabilities": "prob", "clone": "clone"}  # and the end of each one's name


@dataclass(frozen=True)
class SubjectFiles:
    output_dir: Path
    subject: Subject

    @property
    def report_path(self) -> Path:
        return self._path("report.json")

    @property
    def preview_path(self) -> Path:
        return self._path("preview.json")

    def volume_path(self, key: str) -> Path:
        """In the input's format; NIfTI for DICOM."""
        return self._path(VOLUMES[key] + (extension(self.subject["image"]) or ".nii.gz"))

    def existing(self) -> list[Path]:
        """Those of its files that are there, the report last."""
        data = [self._path(end + suffix) for end in VOLUMES.values() for suffix in DATA_FILES]
        return [
            path
            for path in (*map(self.volume_path, VOLUMES), *data, self.preview_path, self.report_path)
            if path.exists()
        ]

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
        name = self.subject["subject"]
        return self.output_dir / name / f"{name}_{end}"


def _read(path: Path) -> dict[str, Any]:
    """Empty if there is nothing that can be read."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
