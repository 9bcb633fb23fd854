"""Group DICOM files into series, and put a series in spatial order. Only geometry is read from the headers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .limits import check_size

SERIES_UID, SERIES_NUMBER = "0020|000e", "0020|0011"
TOLERANCE = 0.1  # of the slice spacing: how far a slice may lie from where an even stack would put it


def group_series(files: Iterable[Path]) -> list[tuple[str, list[Path]]]:
    """The number and the files of each image series. DICOMDIR, reports and other files without pixels are left out.

    A damaged file may belong to any series in its folder. It joins them all, so that none is read with a slice less.
    """
    series: dict[tuple[str, str], list[Path]] = defaultdict(list)
    damaged = []
    for file in files:
        try:
            header = _header(file)
        except RuntimeError:
            damaged += [file] if _claims_to_be_a_scan(file) else []
            continue
        number, uid = (
            header.GetMetaData(tag) if header.HasMetaDataKey(tag) else "" for tag in (SERIES_NUMBER, SERIES_UID)
        )
        series["".join(filter(str.isdigit, number)), uid].append(file)
    found = [(number, members + damaged) for (number, _), members in sorted(series.items())]
    return found or ([("", damaged)] if damaged else [])


def read_series(files: Sequence[Path]) -> sitk.Image:
    """One image, with its slices by ascending position along their normal, whatever their InstanceNumber."""
    headers = []
    for file in files:
        try:
            headers.append(_header(file))
        except RuntimeError:
            raise InputError(f"has a damaged DICOM file, '{file.name}'. Export it again, or remove it.") from None
    first = headers[0]
    check_size((*first.GetSize(), len(headers)))
    if first.GetNumberOfComponents() > 1:
        raise InputError("has a colour DICOM series, such as a screenshot, and not a scan. Remove it.")
    if len(headers) == 1:
        return first.Execute()
    for header in headers:
        expected, found = ((*h.GetSize(), *h.GetDirection(), *h.GetSpacing()[:2]) for h in (first, header))
        if header.GetSize()[2] > 1 or not np.allclose(found, expected, atol=1e-2):
            raise InputError(
                f"has a series that is not one stack of parallel slices (see '{Path(header.GetFileName()).name}'), "
                "as a localizer is not. Keep only the series to segment."
            )
    direction = np.reshape(first.GetDirection(), (3, 3))
    normal = np.cross(direction[:, 0], direction[:, 1])
    headers.sort(key=lambda header: float(normal @ header.GetOrigin()))
    step = _even_step(np.array([header.GetOrigin() for header in headers]), normal, headers)

    image = sitk.GetImageFromArray(np.concatenate([sitk.GetArrayFromImage(header.Execute()) for header in headers]))
    direction[:, 2] = step / np.linalg.norm(step)  # not the normal, if the gantry was tilted
    image.SetOrigin(headers[0].GetOrigin())
    image.SetSpacing((*first.GetSpacing()[:2], float(np.linalg.norm(step))))
    image.SetDirection(direction.ravel().tolist())
    return image


def _even_step(origins: np.ndarray, normal: np.ndarray, headers: list[sitk.ImageFileReader]) -> np.ndarray:
    """The vector from each slice to the next, if they are evenly spaced."""
    positions = origins @ normal
    gaps = np.diff(positions)
    usual = np.quantile(gaps, 0.5, method="lower")
    worst = int(gaps.argmin() if gaps.min() < 1e-3 else np.abs(gaps - usual).argmax())
    between = " and ".join(f"'{Path(header.GetFileName()).name}'" for header in headers[worst : worst + 2])
    if gaps[worst] < 1e-3:
        raise InputError(f"has two slices at one position, {between}. Keep one copy, echo or time point.")
    if abs(gaps[worst] - usual) > TOLERANCE * usual:
        raise InputError(
            f"has a gap of {gaps[worst]:.3g} mm between {between} (at {positions[worst]:.4g} mm along the normal), "
            f"where its other slices are {usual:.3g} mm apart. Add the missing slices."
        )
    return (origins[-1] - origins[0]) / len(gaps)


def _header(file: Path) -> sitk.ImageFileReader:
    sitk.ProcessObject.SetGlobalWarningDisplay(False)  # GDCM's warnings can quote a header's fields
    header = sitk.ImageFileReader()
    header.SetImageIO("GDCMImageIO")
    header.SetOutputPixelType(sitk.sitkFloat32)
    header.SetFileName(str(file))
    header.ReadImageInformation()
    return header


def _claims_to_be_a_scan(file: Path) -> bool:
    """Whether the file ends within its preamble, or starts with the storage class of a CT, MR or PET image."""
    with file.open("rb") as stream:
        start = stream.read(256)
    return len(start) < 256 or re.search(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.(2|4|128)(\.1)?[^.\d]", start) is not None
