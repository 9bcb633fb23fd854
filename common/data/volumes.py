"""Read and write scans in any supported format. SimpleITK is imported only for the formats that need it."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError, describe
from ..files import atomic, sha256
from . import nifti

Source = str | Path | Sequence[str | Path]  # one file, the files of a DICOM series, or one file per channel

FORMATS = "NIfTI, NRRD, MHA or DICOM"
DATA_FILES = (".raw", ".raw.gz", ".zraw")  # what ITK writes beside a `.nhdr` or `.mhd` header
_EXTENSION = re.compile(r"\.(nii(\.gz)?|nrrd|nhdr|mha|mhd)$", re.IGNORECASE)


def files_of(source: Source) -> list[Path]:
    return [Path(source)] if isinstance(source, str | Path) else [Path(file) for file in source]


def extension(source: Source) -> str:
    """A scan's extension in lower case, such as `.nii.gz`; empty for DICOM and for other files."""
    match = _EXTENSION.search(files_of(source)[0].name)
    return match[0].lower() if match else ""


def location(source: Source) -> Path:
    """The file, or the folder of a DICOM series, for messages."""
    first, *others = files_of(source)
    return first.parent if others and not extension(first) else first


def fingerprint(source: Source) -> str:
    """The SHA-256 of a scan's files, in order. For a detached header, of the header and the decoded voxels."""
    if extension(source) in (".nhdr", ".mhd"):
        return hashlib.sha256(sha256(*files_of(source)).encode() + read_volume(source)[0].tobytes()).hexdigest()
    return sha256(*files_of(source))


def read_volume(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """A scan's float32 (C, X, Y, Z) voxels, and the affine from their indices to RAS space in mm."""
    files = files_of(source)
    if len(files) > 1 and extension(source):
        return _read_channels(files)
    try:
        if extension(source).startswith(".nii"):
            voxels, affine = nifti.read(files[0])
        else:
            from .itk import SimpleITKReader

            reader = SimpleITKReader()
            voxels, meta = reader.get_data(reader.read(files))
            affine = meta["affine"]
    except InputError as error:
        raise InputError(f"'{location(source)}' {error}") from None
    except Exception as error:  # each library has its own ways to say "damaged"
        reason = describe(error).rpartition("ERROR: ")[2]
        raise InputError(f"'{location(source)}' is not a readable scan ({reason}). Export it again.") from error
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine) == 4 and voxels.size):
        raise InputError(f"'{location(source)}' has no valid size, spacing or orientation. Export it again.")
    return voxels, affine


def write_volume(path: Path, voxels: np.ndarray, affine: np.ndarray, *, like: Source) -> None:
    """Write (C, X, Y, Z) voxels atomically, with the geometry of the scan `like` and nothing else of its header."""
    original = files_of(like)[0] if extension(like) else None
    with atomic(path) as partial:
        if extension(path).startswith(".nii"):
            nifti.write(partial, voxels, affine, like=original)
        else:
            from .itk import SimpleITKWriter

            writer = SimpleITKWriter()
            writer.set_data_array(voxels)
            writer.set_metadata({"affine": affine})
            writer.write(partial, like=original)


def _read_channels(files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    channels, affines = zip(*map(read_volume, files), strict=True)
    for file, channel, affine in zip(files, channels, affines, strict=True):
        if channel.shape[1:] != channels[0].shape[1:] or not np.allclose(affine, affines[0], atol=0.01):
            raise InputError(f"the channel '{file}' is not on the grid of '{files[0]}'. Register and resample it.")
    return np.concatenate(channels), affines[0]
