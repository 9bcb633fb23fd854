"""Read and write NIfTI files with nibabel, which accepts the slightly skewed axes that ITK refuses."""

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from ..errors import InputError, describe
from ..files import atomic

MAX_VOXELS = 2**31
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; any other means mm


def read_volume(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A file's float32 (C, X, Y, Z) voxels, and the affine from their indices to RAS space in mm."""
    try:
        image = _open(path)
        if math.prod(image.shape) > MAX_VOXELS:
            raise InputError(f"'{path}' claims {image.shape} voxels; the limit is {MAX_VOXELS:,}. Crop it.")
        voxels = image.get_fdata(dtype=np.float32)
    except InputError:
        raise
    except Exception as error:  # nibabel, gzip and zlib each have their own ways to say "damaged"
        raise InputError(f"'{path}' is not a readable NIfTI scan ({describe(error)}). Export it again.") from error
    affine = np.diag([_MM_PER_UNIT.get(image.header["xyzt_units"] % 8, 1.0)] * 3 + [1.0]) @ image.affine
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine) == 4 and voxels.size):
        raise InputError(f"'{path}' has no valid size, spacing or orientation in its header. Export it again.")
    return np.moveaxis(voxels.reshape(*(*voxels.shape, 1, 1)[:3], -1), 3, 0), affine


def write_volume(path: Path, voxels: np.ndarray, *, like: Path) -> None:
    """Write (C, X, Y, Z) voxels with the geometry of the file `like`, and none of its other header fields."""
    source = _open(like)
    array = voxels[0].reshape(source.shape[:3]) if len(voxels) == 1 else np.moveaxis(voxels, 0, 3)
    image = type(source)(array, None)
    image.header["pixdim"][:4] = source.header["pixdim"][:4]
    geometry = ("xyzt_units", "qform_code", "sform_code", "quatern_", "qoffset_", "srow_")
    for field in image.header:
        if field.startswith(geometry):
            image.header[field] = source.header[field]
    with atomic(path) as partial:
        image.to_filename(partial)


def _open(path: Path) -> Any:
    """`nib.load`, which cannot open an extension in mixed case such as `.Nii`."""
    with ImageOpener(str(path)) as file:
        is_nifti2 = nib.Nifti2Header.may_contain_header(file.read(nib.Nifti2Header.sizeof_hdr))
    kind = nib.Nifti2Image if is_nifti2 else nib.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": str(path)}), mmap=False)
