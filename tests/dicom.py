"""Write a scan as DICOM, classic or enhanced, with pydicom alone. Arrays are (X, Y, Z), or (X, Y, Z, volumes)."""

from dataclasses import dataclass, field

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

LPS = np.diag([-1.0, -1, 1, 1])
PATIENT = {"PatientName": "Müßig^Phantom", "PatientID": "ID-7654321", "PatientBirthDate": "19010203"}


def item(**fields):
    data = Dataset()
    for keyword, value in fields.items():
        setattr(data, keyword, value)
    return data


def text(numbers, places=6):
    return [f"{number:.{places}f}" for number in np.ravel(numbers)]


@dataclass
class Plane:
    """`groups` are its fields, by the functional group in which an enhanced file keeps them."""

    pixels: np.ndarray
    groups: dict = field(default_factory=dict)


def planes(voxels, affine, *, places=6, slopes=None, by="time"):
    """Volume by volume. With `slopes`, slice k is stored divided by its own, less 8 for each slice below it."""
    lps, voxels = LPS @ affine, voxels.reshape(*voxels.shape[:3], -1)
    spacing, found = np.linalg.norm(lps[:3, :3], axis=0), []
    for t, k in np.ndindex(voxels.shape[3], voxels.shape[2]):
        slope, intercept = (1, 0) if slopes is None else (slopes[k], -8 * k)
        groups = {
            "PlanePosition": {"ImagePositionPatient": text((lps @ [0, 0, k, 1])[:3], places)},
            "PlaneOrientation": {"ImageOrientationPatient": text((lps[:3, :2] / spacing[:2]).T)},
            "PixelMeasures": {"PixelSpacing": text(spacing[1::-1]), "SliceThickness": f"{spacing[2]:.4f}"},
            "PixelValueTransformation": {"RescaleSlope": slope, "RescaleIntercept": intercept},
        }
        if voxels.shape[3] > 1 and by == "time":
            groups["CardiacSynchronization"] = {"NominalCardiacTriggerDelayTime": 40.0 * t + k % 3}
        if voxels.shape[3] > 1 and by == "echo":
            groups["MREcho"] = {"EffectiveEchoTime": 5.0 + 7 * t}
        found.append(Plane(((voxels[:, :, k, t] - intercept) / slope).T, groups))
    return found


def instance(kind, pixels, number):
    data = item(SpecificCharacterSet="ISO_IR 100", SOPClassUID=kind, SOPInstanceUID=uid.generate_uid(), **PATIENT)
    data.update(item(StudyInstanceUID="1.2.3", FrameOfReferenceUID="1.2.3.0", Modality="MR", StudyDate="20200102"))
    data.update(item(SeriesInstanceUID=f"1.2.3.{number}", SeriesNumber=number, ImageType=["ORIGINAL", "PRIMARY"]))
    data.file_meta = FileMetaDataset()
    data.set_pixel_data(np.rint(pixels).astype(np.int16), "MONOCHROME2", 16, generate_instance_uid=False)
    return data


def classic(frames, number=4):
    files = [instance(uid.MRImageStorage, frame.pixels, number) for frame in frames]
    for n, (data, frame) in enumerate(zip(files, frames, strict=True), 1):
        data.update(item(InstanceNumber=n, **{k: v for fields in frame.groups.values() for k, v in fields.items()}))
    return files


def enhanced(frames, number=4, *, shared=("PlaneOrientation", "PixelMeasures")):
    def groups(frame, names):
        return item(**{f"{name}Sequence": [item(**frame.groups[name])] for name in names})

    data = instance(uid.EnhancedMRImageStorage, np.stack([frame.pixels for frame in frames]), number)
    data.NumberOfFrames = len(frames)
    data.SharedFunctionalGroupsSequence = [groups(frames[0], shared)]
    data.PerFrameFunctionalGroupsSequence = [groups(frame, frame.groups.keys() - set(shared)) for frame in frames]
    return [data]


def save(folder, files, name="IM{}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name.format(n) for n in range(len(files))]
    for data, path in zip(files, paths, strict=True):
        data.save_as(path, enforce_file_format=True)
    return paths
