"""Decode a DICOM series."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ...errors import InputError, UnreadableError, out_of_memory
from ..formats import is_dicom
from ..volume import Volume
from .headers import Role, open_file
from .series import Series, group_series
from .stack import make_stack


def one_series(files: list[Path]) -> Series:
    """The scan among these files, or in this folder."""
    if files[0].is_dir():
        files = list(filter(is_dicom, sorted(files[0].glob("[!.]*"))))
    found = [s for s in group_series(files) if s.first.role is not Role.SEGMENTATION and not s.is_localizer]
    if not found:
        raise InputError("is not a readable scan. A DICOM localizer, segmentation, dose or report is not one.")
    if len(found) > 1:
        raise InputError(f"holds {len(found)} DICOM series, where one was expected. Give each its own folder.")
    if not (found[0].instances or any(stray.role is Role.DAMAGED for stray in found[0].strays)):
        raise InputError("holds only links to DICOM files that are gone. Put the files back.")
    return found[0]


def read_series(files: list[Path]) -> Volume:
    stack = make_stack(one_series(files))
    columns, rows = stack.volumes[0][0].shape
    voxels, wanted = np.empty((len(stack.volumes), len(stack.volumes[0]), rows, columns), np.float32), defaultdict(list)
    for planes, frames in zip(voxels, stack.volumes, strict=True):
        for plane, frame in zip(planes, frames, strict=True):
            wanted[frame.file].append((plane, frame))
    for file, entries in wanted.items():
        stored = decode(data := open_file(file, pixels=True), file)
        if data.get("PhotometricInterpretation") == "MONOCHROME1" and data.get("Modality") != "CT":  # its 0 is white
            stored = ~stored if data.PixelRepresentation else 2**data.BitsStored - 1 - stored
        for plane, frame in entries:
            plane[:] = stored[frame.index] * frame.rescale[0] + frame.rescale[1]
    if stack.sorted_blindly and (voxels != voxels[:1]).any():
        raise InputError(
            f"has {len(voxels)} frames at each position, and neither its header nor their order tells which belong "
            "together. Export it again with its echo and trigger times, or keep one volume."
        )
    return Volume(voxels.transpose(0, 3, 2, 1), stack.affine, stack.oriented, notes=stack.notes)


def decode(data: Dataset, file: Path) -> np.ndarray:
    """(frames, rows, columns), as they are stored."""
    try:
        return data.pixel_array.reshape(int(data.get("NumberOfFrames") or 1), data.Rows, data.Columns)
    except Exception as error:  # each decoder has its own ways to fail
        if out_of_memory(error):
            raise
        other = ", or its compression is not supported" * data.file_meta.TransferSyntaxUID.is_compressed
        message = f"has a damaged DICOM file, '{file.name}': its pixels are cut short{other}. Export it again."
        raise UnreadableError(message) from None
