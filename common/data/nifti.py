"""NIfTI, with nibabel, which accepts the slightly skewed axes that ITK refuses."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

from .limits import check_size

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; any other means mm
_GEOMETRY = ("xyzt_units", "qform_code", "sform_code", "quatern_", "qoffset_", "srow_")


def read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = _open(path)
    check_size(image.shape)
    voxels = image.get_fdata(dtype=np.float32)
    affine = np.diag([_MM_PER_UNIT.get(image.header["xyzt_units"] % 8, 1.0)] * 3 + [1.0]) @ image.affine
    # Where both agree, the size that the header states beats the one that float32 cosines round to.
    ratios = image.header["pixdim"][1:4] / nib.affines.voxel_sizes(image.affine).clip(1e-30)
    affine[:3, :3] *= np.where(np.abs(ratios - 1) < 1e-6, ratios, 1)
    return np.moveaxis(voxels.reshape((*(*voxels.shape, 1, 1)[:3], -1), order="F"), 3, 0), affine


def write(path: Path, voxels: np.ndarray, affine: np.ndarray, *, like: Path | None) -> None:
    """With `like`, its geometry fields are copied exactly, so that every viewer overlays the two files alike."""
    array = voxels[0] if len(voxels) == 1 else np.moveaxis(voxels, 0, 3)
    if like is None:
        image = nib.Nifti1Image(array, affine)
        image.set_qform(affine, "scanner")
        image.set_sform(affine, "scanner")
        image.header.set_xyzt_units("mm")
    else:
        source = _open(like)
        image = type(source)(array.reshape(source.shape[:3]) if len(voxels) == 1 else array, None)
        image.header["pixdim"][:4] = source.header["pixdim"][:4]
        for field in image.header:
            if field.startswith(_GEOMETRY):
                image.header[field] = source.header[field]
    image.to_filename(path)


def _open(path: Path) -> Any:
    """`nib.load`, which cannot open an extension in mixed case such as `.Nii`."""
    with ImageOpener(str(path)) as file:
        is_nifti2 = nib.Nifti2Header.may_contain_header(file.read(nib.Nifti2Header.sizeof_hdr))
    kind: Any = nib.Nifti2Image if is_nifti2 else nib.Nifti1Image
    return kind.from_file_map(kind.make_file_map({"image": str(path)}), mmap=False)
