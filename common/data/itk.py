"""A MONAI reader and writer on SimpleITK, for NRRD, MHA and DICOM. Arrays are (C, X, Y, Z), affines RAS."""

from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from monai.data import ImageReader, ImageWriter
from monai.utils import MetaKeys, SpaceKeys, convert_to_numpy, ensure_tuple
from nibabel.affines import voxel_sizes

from ..errors import InputError
from .dicom import group_series, read_series
from .limits import check_size

IMAGE_IO = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


class SimpleITKReader(ImageReader):
    """Reads one NRRD or MHA file, the files of one DICOM series, or a folder with one series.

    The meta data hold the geometry alone, so no patient field can travel with the image.
    """

    def verify_suffix(self, filename: Any) -> bool:
        paths = [Path(name) for name in ensure_tuple(filename)]
        return all(path.is_dir() or path.suffix.lower() in (*IMAGE_IO, ".dcm", "") for path in paths)

    def read(self, data: Any) -> sitk.Image:  # type: ignore[override]
        files = [Path(name) for name in ensure_tuple(data)]
        if files[0].suffix.lower() in IMAGE_IO and not files[0].is_dir():
            return _header(files[0]).Execute()
        if files[0].is_dir():
            series = group_series(file for file in sorted(files[0].glob("[!.]*")) if file.is_file())
            if len(series) != 1:
                raise InputError(f"holds {len(series)} DICOM series, where one was expected. Give each its own folder.")
            ((_, files),) = series
        return read_series(files)

    def get_data(self, img: sitk.Image) -> tuple[np.ndarray, dict]:
        dims = img.GetDimension()
        rank, affine = min(dims, 3), np.eye(4)
        affine[:rank, :rank] = (np.reshape(img.GetDirection(), (dims, dims)) * img.GetSpacing())[:rank, :rank]
        affine[:rank, 3] = img.GetOrigin()[:rank]
        affine = _LPS_TO_RAS @ affine
        shape = (*img.GetSize(), 1)[:3]
        array = (
            sitk.GetArrayViewFromImage(img)
            .astype(np.float32)
            .reshape(-1, *shape[::-1], img.GetNumberOfComponentsPerPixel())
        )
        meta = {MetaKeys.AFFINE: affine, MetaKeys.ORIGINAL_AFFINE: affine.copy(), MetaKeys.SPACE: SpaceKeys.RAS}
        channels = {MetaKeys.SPATIAL_SHAPE: np.array(shape), MetaKeys.ORIGINAL_CHANNEL_DIM: 0}
        return array.transpose(0, 4, 3, 2, 1).reshape(-1, *shape), {**meta, **channels}


class SimpleITKWriter(ImageWriter):
    """Writes the array in its own type, with the affine and no other meta data. Channels become a vector image."""

    def set_data_array(self, data_array: Any, channel_dim: int = 0, **_: Any) -> None:
        self.data_obj = np.moveaxis(convert_to_numpy(data_array), channel_dim, 0)

    def set_metadata(self, meta_dict: Any, resample: bool = False, **_: Any) -> None:
        if resample:
            raise ValueError("SimpleITKWriter does not resample. Invert the prediction first, and pass resample=False.")
        self.affine = _LPS_TO_RAS @ convert_to_numpy(meta_dict["affine"])

    def write(self, filename: Any, verbose: bool = False, like: Path | None = None, **_: Any) -> None:
        """With `like`, the file is 2D if that one is."""
        super().write(filename, verbose)
        voxels, spacing = np.asarray(self.data_obj), voxel_sizes(self.affine)
        image = sitk.GetImageFromArray(voxels.T if len(voxels) > 1 else voxels[0].T, isVector=len(voxels) > 1)
        image.SetSpacing(spacing.tolist())
        image.SetOrigin(self.affine[:3, 3].tolist())
        image.SetDirection((self.affine[:3, :3] / spacing).ravel().tolist())
        is_2d = like is not None and _header(like).GetDimension() == 2
        sitk.WriteImage(image[:, :, 0] if is_2d else image, str(filename), useCompression=True, compressionLevel=1)


def _header(path: Path) -> sitk.ImageFileReader:
    header = sitk.ImageFileReader()
    header.SetImageIO(IMAGE_IO[path.suffix.lower()])
    header.SetFileName(str(path))
    header.ReadImageInformation()
    check_size((*header.GetSize(), header.GetNumberOfComponents()))
    return header
