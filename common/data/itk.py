"""A MONAI reader and writer for NRRD, MHA and DICOM. Arrays are (C, X, Y, Z), affines RAS."""

from pathlib import Path
from typing import Any

import numpy as np
from monai.data import ImageReader, ImageWriter
from monai.utils import MetaKeys, SpaceKeys, convert_to_numpy, ensure_tuple

from .formats import ITK
from .io import read_volume, write_volume
from .volume import Volume


class SimpleITKReader(ImageReader):
    """Reads one NRRD or MHA file, the files of one DICOM series, or a folder with one series.

    The meta data hold the geometry alone, so no patient field can travel with the image.
    """

    def verify_suffix(self, filename: Any) -> bool:
        paths = [Path(name) for name in ensure_tuple(filename)]
        return all(path.is_dir() or path.suffix.lower() in (*ITK, ".dcm", "") for path in paths)

    def read(self, data: Any) -> Volume:  # type: ignore[override]
        return read_volume(ensure_tuple(data))

    def get_data(self, img: Volume) -> tuple[np.ndarray, dict]:
        meta = {MetaKeys.AFFINE: img.affine, MetaKeys.ORIGINAL_AFFINE: img.affine.copy(), MetaKeys.SPACE: SpaceKeys.RAS}
        return img.voxels, {**meta, MetaKeys.SPATIAL_SHAPE: np.array(img.shape), MetaKeys.ORIGINAL_CHANNEL_DIM: 0}


class SimpleITKWriter(ImageWriter):
    """Writes the array in its own type, with the affine and no other meta data. Channels become a vector image."""

    def set_data_array(self, data_array: Any, channel_dim: int = 0, **_: Any) -> None:
        self.data_obj = np.moveaxis(convert_to_numpy(data_array), channel_dim, 0)

    def set_metadata(self, meta_dict: Any, resample: bool = False, **_: Any) -> None:
        if resample:
            raise ValueError("SimpleITKWriter does not resample. Invert the prediction first, and pass resample=False.")
        self.affine = convert_to_numpy(meta_dict["affine"])

    def write(self, filename: Any, verbose: bool = False, **_: Any) -> None:
        super().write(filename, verbose)
        write_volume(Path(filename), np.asarray(self.data_obj), self.affine)
