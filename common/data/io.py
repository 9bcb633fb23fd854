"""Read and write scans in any supported format. SimpleITK and pydicom are imported only for their own formats."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, unquoted
from ..files import atomic, sha256
from . import nifti
from .formats import ITK, Source, extension, files_of, header_of, location
from .volume import Volume

UNREADABLE = "is not a readable scan: it is empty, cut short, or has a malformed header. Export it again."


def fingerprint(source: Source) -> str:
    """The SHA-256 of a scan's files, in order. For a detached header, of the header and the decoded voxels."""
    files = [file for file in files_of(source) if file.exists()]
    if extension(source) in (".nhdr", ".mhd", ".hdr", ".hdr.gz"):
        return hashlib.sha256(sha256(*files).encode() + read_volume(source).voxels.tobytes()).hexdigest()
    return sha256(*files)


def read_volume(source: Source) -> Volume:
    """One file, a DICOM series by its files or its folder, or one file per channel."""
    files = [header_of(file) for file in files_of(source)]
    if len(files) > 1 and extension(files):
        return _read_channels(files)
    with unquoted(location(source), UNREADABLE):
        if not any(file.exists() for file in files):
            raise InputError("is gone, or is a link to a file that is. Put the file back, or remove the link.")
        if files[0].is_dir() or not extension(files):
            from .dicom.pixels import read_series

            volume = read_series(files)
        elif extension(files) in ITK:
            from . import itk_files

            volume = itk_files.read(files[0])
        else:
            volume = nifti.read(files[0])
        if not (np.isfinite(volume.affine).all() and np.linalg.matrix_rank(volume.affine) == 4 and volume.voxels.size):
            raise InputError("has no valid size, spacing or orientation. Export it again.")
    return volume


def write_volume(path: Path, voxels: np.ndarray, affine: np.ndarray, *, like: Source | None = None) -> None:
    """Write (C, X, Y, Z) voxels whole or not at all, with the geometry of the scan `like` and no more of its header."""
    original = files_of(like)[0] if like and extension(like) else None
    with atomic(path) as partial, unquoted(path, "could not be written. Check that its disk has room."):
        if extension(path) in ITK:
            from . import itk_files

            itk_files.write(partial, voxels, affine, like=original)
        else:
            nifti.write(partial, voxels, affine, like=original)


def _read_channels(files: list[Path]) -> Volume:
    first, *_ = channels = [read_volume(file) for file in files]
    for file, channel in zip(files, channels, strict=True):
        if channel.shape != first.shape or not np.allclose(channel.affine, first.affine, atol=0.01):
            raise InputError(f"the channel '{file}' is not on the grid of '{files[0]}'. Register and resample it.")
    notes = list(dict.fromkeys(note for channel in channels for note in channel.notes))
    return replace(first, voxels=np.concatenate([channel.voxels for channel in channels]), separable=False, notes=notes)
