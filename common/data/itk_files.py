"""NRRD and MHA, with SimpleITK."""

import errno
import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from nibabel.affines import voxel_sizes

from .limits import check_size
from .text_headers import TextHeader
from .volume import LPS_TO_RAS, Volume, colour, no_spacing

IMAGE_IO = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}


def read(path: Path) -> Volume:
    reader, text = _reader(path), TextHeader.read(path)
    if text.is_colour:
        raise colour()
    if not text.has_spacing:
        raise no_spacing()
    image = reader.Execute()
    dims, components, shape = image.GetDimension(), image.GetNumberOfComponentsPerPixel(), (*image.GetSize(), 1)[:3]
    rank, affine = min(dims, 3), np.eye(4)
    affine[:rank, :rank] = (np.reshape(image.GetDirection(), (dims, dims)) * image.GetSpacing())[:rank, :rank]
    affine[:rank, 3] = image.GetOrigin()[:rank]
    stored = sitk.GetArrayViewFromImage(image)
    voxels = (
        stored.astype(np.float32).reshape(-1, *shape[::-1], components).transpose(0, 4, 3, 2, 1).reshape(-1, *shape)
    )
    maybe_colour = stored.dtype == np.uint8 and components in (3, 4) and not text.lists_volumes
    return Volume(voxels, np.diag([*text.units, 1]) @ LPS_TO_RAS @ affine, text.oriented, not maybe_colour)


def write(path: Path, voxels: np.ndarray, affine: np.ndarray, *, like: Path | None = None) -> None:
    """The voxels in their own type, with no meta data but the geometry. Several volumes make a vector image.

    With `like`, the file has that one's units, and is 2D or has a fourth axis if that one does.
    """
    source, text = (_reader(like), TextHeader.read(like)) if like else (None, TextHeader({}))
    dims, affine = source.GetDimension() if source else 3, LPS_TO_RAS @ np.diag(1 / np.r_[text.units, 1]) @ affine
    if source and dims == 4 and source.GetSize()[3] == len(voxels) > 1:
        parts = [_image(frame[None], affine) for frame in voxels]
        image = sitk.JoinSeries(parts, source.GetOrigin()[3], source.GetSpacing()[3])
    else:
        image = _image(voxels, affine)[:, :, 0] if dims == 2 else _image(voxels, affine)
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    finally:
        _check_room(path.parent)
    if text.units != [1, 1, 1]:  # ITK cannot write them
        names = {1.0: b' "mm"', 10.0: b' "cm"', 1e3: b' "m"', 1e-3: b' "microns"'}
        units = b"".join(names[mm] for mm in text.units[: image.GetDimension()]) + b' ""' * (image.GetDimension() > 3)
        path.write_bytes(path.read_bytes().replace(b"\nkinds:", b"\nspace units:" + units + b"\nkinds:", 1))
    if not np.array_equal(sitk.GetArrayFromImage(_reader(path).Execute()), sitk.GetArrayViewFromImage(image), True):
        raise OSError(errno.EIO, "does not read back as it was written", path.name)


def _check_room(folder: Path) -> None:
    """ITK keeps quiet when the end of a file does not fit. Such a file cannot take one more byte from Python."""
    for file in folder.iterdir():
        size = file.stat().st_size
        with file.open("ab") as stream:
            stream.write(b"\0")
        os.truncate(file, size)


def _image(voxels: np.ndarray, affine: np.ndarray) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels.T if len(voxels) > 1 else voxels[0].T, isVector=len(voxels) > 1)
    image.SetSpacing(voxel_sizes(affine).tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / voxel_sizes(affine)).ravel().tolist())
    return image


def _reader(path: Path) -> sitk.ImageFileReader:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # a warning can quote the header
    reader = sitk.ImageFileReader()
    reader.SetImageIO(IMAGE_IO[path.suffix.lower()])
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()))
    return reader
