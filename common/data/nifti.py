"""NIfTI, Analyze and MGZ, with nibabel, which accepts the slightly skewed axes that ITK refuses."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import voxel_sizes
from nibabel.openers import ImageOpener

from ..errors import InputError
from .formats import beside, extension, stem
from .geometry import directions
from .limits import check_size
from .resampling import corners
from .volume import Volume, colour, no_spacing

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns; any other means mm
_GEOMETRY = ("xyzt_units", "toffset", "qform_code", "sform_code", "quatern_", "qoffset_", "srow_")
_COLOUR_INTENTS = (2003, 2004)


def read(path: Path) -> Volume:
    image = _open(path)
    check_size(shape := tuple(map(int, image.shape)))
    if image.get_data_dtype().names or image.header.get("intent_code") in _COLOUR_INTENTS:
        raise colour()
    if image.get_data_dtype().kind == "c":
        raise InputError("holds complex numbers. Export its magnitude.")
    affine, oriented, notes = _geometry(image)
    voxels = image.get_fdata(dtype=np.float32).reshape((*(*shape, 1, 1)[:3], -1), order="F")
    return Volume(np.moveaxis(voxels, 3, 0), affine, oriented, len(shape) < 5 or shape[3] == voxels.shape[3], notes)


def write(path: Path, voxels: np.ndarray, affine: np.ndarray, *, like: Path | None) -> None:
    """With `like`, its geometry fields are copied exactly, so that every viewer overlays the two files alike.

    That is, unless they contradict each other. A qform cannot hold a shear, so a sheared grid gets none.
    """
    array, source = voxels[0] if len(voxels) == 1 else np.moveaxis(voxels, 0, 3), like and _open(like)
    _, oriented, conflict = _geometry(source) if source else (None, True, [])
    if source and isinstance(source.header, nib.Nifti1Header) and not conflict:
        kind = nib.Nifti2Image if isinstance(source.header, nib.Nifti2Header) else nib.Nifti1Image
        image = kind(array.reshape(source.shape[:3]) if len(voxels) == 1 else array, None)
        image.header["pixdim"][:5] = source.header["pixdim"][:5]
        for field in image.header:
            if field.startswith(_GEOMETRY):
                image.header[field] = source.header[field]
    else:
        image = nib.Nifti1Image(array, None)
        image.header.set_qform(affine, int(oriented))
        image.header.set_sform(affine, int(oriented))
        image.header.set_xyzt_units("mm")
    if not np.allclose(directions(affine) @ directions(affine).T, np.eye(3), atol=1e-4):
        image.header["qform_code"] = 0
    image.to_filename(path.absolute())  # or nibabel would take `~x` for a user


def _geometry(image: Any) -> tuple[np.ndarray, bool, list[str]]:
    """The affine in mm, whether it tells the orientation, and what to say of a conflict."""
    header, affine, notes = image.header, image.affine.copy(), list[str]()
    if isinstance(image, nib.MGHImage):
        return affine, True, notes
    with image.file_map["header" if "header" in image.file_map else "image"].get_prepare_fileobj() as file:
        stated = np.abs(type(header)(file.read(header.sizeof_hdr), check=False)["pixdim"][1:4])  # nibabel makes 0 a 1
    if not header.get("sform_code") and not all(stated[n] > 0 for n, size in enumerate(image.shape[:3]) if size > 1):
        raise no_spacing()
    if not isinstance(header, nib.Nifti1Header):  # Analyze: only SPM's matrix file tells
        return affine, Path(image.file_map["mat"].filename).exists(), notes
    if (
        header["sform_code"]
        and header["qform_code"]
        and stated.all()
        and _differ(affine, header.get_qform(), image.shape)
    ):
        fits = _has_spacing(affine, stated)
        affine = affine if fits else header.get_qform()
        used = "both fit its voxel size, so the sform" if fits else "only the qform fits its voxel size, so that"
        notes.append(f"The header's qform and sform disagree; {used} was used. Check where your viewer puts the scan.")
    # Where both agree, the size that the header states beats the one that float32 cosines round to.
    ratios = stated / voxel_sizes(affine).clip(1e-30)
    affine[:3, :3] *= np.where(np.abs(ratios - 1) < 1e-6, ratios, 1)
    affine[:3] *= _MM_PER_UNIT.get(header["xyzt_units"] % 8, 1.0)
    return affine, bool(header["sform_code"] or header["qform_code"]), notes


def _differ(sform: np.ndarray, qform: np.ndarray, shape: tuple[int, ...]) -> bool:
    """By more than a voxel, at any corner."""
    shape = (*shape, 1, 1)[:3]
    return not np.abs(corners(np.linalg.inv(qform) @ sform, shape) - corners(np.eye(4), shape)).max() <= 1


def _has_spacing(affine: np.ndarray, stated: np.ndarray) -> bool:
    """Tilted slices are as far apart as their step is long, or as it is high."""
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine) == 4):
        return False
    lengths, heights = voxel_sizes(affine), 1 / np.linalg.norm(np.linalg.inv(affine)[:3, :3], axis=1)
    return bool(np.all(np.isclose(lengths, stated, rtol=0.01) | np.isclose(heights, stated, rtol=0.01)))


def _open(path: Path) -> Any:
    """`nib.load`, which cannot open an extension in mixed case such as `.Nii`."""
    kind: Any
    if extension(path) in (".mgz", ".mgh"):
        return nib.MGHImage.from_file_map(nib.MGHImage.make_file_map({"image": str(path)}), mmap=False)
    with ImageOpener(str(path)) as file:
        start = file.read(nib.Nifti2Header.sizeof_hdr)
    is_nifti2, files = nib.Nifti2Header.may_contain_header(start), {"image": str(path)}
    kind = nib.Nifti2Image if is_nifti2 else nib.Nifti1Image
    if extension(path).startswith(".hdr"):
        if not (voxels := beside(path, ".img", ".img.gz")):
            raise InputError("has no .img file beside it, which would hold its voxels. Copy both files.")
        kind = nib.Nifti1Pair if nib.Nifti1Header.may_contain_header(start) else nib.Spm2AnalyzeImage
        kind, files = nib.Nifti2Pair if is_nifti2 else kind, {"header": str(path), "image": str(voxels)}
        files |= {"mat": str(beside(path, ".mat") or path.with_name(f"{stem(path)}.mat"))}
    return kind.from_file_map(kind.make_file_map(files), mmap=False)
