"""Write a mask as a DICOM-SEG, in the study of its scan. It is the one output that holds the patient's fields."""

import copy
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from highdicom import AlgorithmIdentificationSequence
from highdicom.seg import Segmentation, SegmentDescription
from nibabel.affines import voxel_sizes
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import format_number_as_ds

from ...errors import InputError, unquoted
from ...files import atomic
from ...version import __version__
from ..classes import Classes, plain
from ..formats import Source, files_of, location
from ..labels import as_indices, holding
from ..volume import LPS_TO_RAS
from .headers import Frame, open_file
from .pixels import one_series
from .stack import Stack, make_stack

PRODUCT = "tta-bundles"
SERIES_OFFSET = 1000  # from the number of the scan's series to the segmentation's
_MAY_BE_EMPTY = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate StudyTime"


def write_segmentations(
    paths: Sequence[Path], masks: np.ndarray, scan: Source, classes: Classes, *, method: str, edited: bool
) -> None:
    """A file for each (X, Y, Z) mask of the scan's volumes, all in one new series. Segment k is class k."""
    with unquoted(location(scan), "has a header that no DICOM-SEG can be made for."), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they quote a name that is not well formed
        stack = make_stack(series := one_series(files_of(scan)))
        if not stack.oriented:
            raise InputError("gives no position in the patient, which a DICOM-SEG needs.")
        headers = {file: open_file(file, pixels=False) for file in {f.file for v in stack.volumes for f in v}}
        first, segments = headers[stack.volumes[0][0].file], _describe(classes, method, edited)
        first.decode()  # the segmentation has a character set of its own
        common = _common(first, stack)
        identity = {"series_instance_uid": uid.generate_uid(), "device_serial_number": PRODUCT}
        identity |= {"manufacturer": PRODUCT, "manufacturer_model_name": PRODUCT, "software_versions": __version__}
        for n, (path, mask, frames) in enumerate(zip(paths, masks, stack.volumes, strict=True), 1):
            count = len(frames) if mask.any() else 1  # or every frame of every empty segment would be stored
            sources = [_stand_in(common, frame) for frame in frames[:count]]
            result = Segmentation(
                sources,
                _pixels(mask.T[:count], classes),
                "BINARY",
                segments,
                series_number=(int(series.first.number or 0) + SERIES_OFFSET) % 2**31,
                sop_instance_uid=uid.generate_uid(),
                instance_number=n,
                series_description=f"{PRODUCT} {method}"[:50] + ", corrected" * edited,
                specific_character_set="ISO_IR 192",
                **identity,  # type: ignore[arg-type]
            )
            result.copy_patient_and_study_information(first)
            result.StudyInstanceUID = common.StudyInstanceUID
            _cite(result, {s.SOPInstanceUID: (headers[f.file], f) for s, f in zip(sources, frames, strict=False)})
            with atomic(path) as partial:
                result.save_as(partial)


def _pixels(mask: np.ndarray, classes: Classes) -> np.ndarray:
    if classes.overlapping:
        return np.stack([holding(mask, structure.values) for structure in classes.structures], 3)
    return as_indices(mask, classes.codes)


def _describe(classes: Classes, method: str, edited: bool) -> list[SegmentDescription]:
    """A class whose name is that of one of the standard's segmented properties gets its code; any other is tissue."""
    known = {plain(code.meaning): code for code in codes.CID7151.concepts.values()}
    algorithm = AlgorithmIdentificationSequence(
        f"{PRODUCT} {method}"[:64], codes.DCM.ArtificialIntelligence, __version__
    )
    return [
        SegmentDescription(
            k,
            structure.name.replace("\\", "/").encode()[:64].decode(errors="ignore"),
            codes.SCT.AnatomicalStructure if plain(structure.name) in known else codes.SCT.Tissue,
            known.get(plain(structure.name), codes.SCT.Tissue),
            "SEMIAUTOMATIC" if edited else "AUTOMATIC",
            algorithm,
        )
        for k, structure in enumerate(classes.structures, 1)
    ]


def _common(source: Dataset, stack: Stack) -> Dataset:
    """What the stand-ins share. A series that was stripped of its study or frame of reference is given one."""
    data, frame, series = Dataset(), stack.volumes[0][0], str(source.get("SeriesInstanceUID") or uid.generate_uid())
    data.SeriesInstanceUID, data.Modality = series, "OT"
    for keyword in _MAY_BE_EMPTY.split():
        setattr(data, keyword, None)
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        setattr(data, keyword, source.get(keyword) or uid.generate_uid(entropy_srcs=[series, keyword]))
    for keyword in ("Modality", "LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod"):
        if source.get(keyword):
            data[keyword] = source[keyword]
    apart = abs(np.linalg.det(stack.affine)) / np.prod(voxel_sizes(stack.affine)[:2])
    cosines = (LPS_TO_RAS @ stack.affine)[:3, :2] / frame.spacing
    data.SOPClassUID, (data.Columns, data.Rows) = uid.MRImageStorage, frame.shape
    data.ImageOrientationPatient, data.PixelSpacing = _decimals(cosines.T.ravel()), _decimals(frame.spacing[::-1])
    data.SliceThickness = data.SpacingBetweenSlices = _decimals([apart])[0]
    return data


def _stand_in(common: Dataset, frame: Frame) -> Dataset:
    """A frame as a tidy classic image. highdicom refuses many real sources, such as those with a plane per frame."""
    data = Dataset({tag: copy.copy(element) for tag, element in common.items()})
    data.SOPInstanceUID, data.ImagePositionPatient = uid.generate_uid(), _decimals(frame.position)
    return data


def _cite(result: Dataset, sources: dict[str, tuple[Dataset, Frame]]) -> None:
    """Put the real images in the place of their stand-ins."""

    def reference(header: Dataset) -> Dataset:
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = header.SOPClassUID, header.SOPInstanceUID
        return item

    derivations = (d for frame in result.PerFrameFunctionalGroupsSequence for d in frame.DerivationImageSequence)
    for item in {id(item): item for d in derivations for item in d.SourceImageSequence}.values():
        header, frame = sources[item.ReferencedSOPInstanceUID]
        item.update(reference(header))
        if "NumberOfFrames" in header:
            item.ReferencedFrameNumber = frame.index + 1
    headers = {frame.file: header for header, frame in sources.values()}.values()
    result.SourceImageSequence = list(map(reference, headers))
    result.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(map(reference, headers))


def _decimals(numbers: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(number), 8)) for number in numbers]
