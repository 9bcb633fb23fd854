"""Tell a file's format by its name or its first bytes."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

Source = str | Path | Sequence[str | Path]  # one file, the files of a DICOM series, or one file per channel

FORMATS = "NIfTI, NRRD, MHA, Analyze, MGZ or DICOM"
NIFTI, ITK = (".nii", ".nii.gz"), (".nrrd", ".nhdr", ".mha", ".mhd")
DATA_FILES = (".raw", ".raw.gz", ".zraw")  # what ITK writes beside a `.nhdr` or `.mhd` header

_READ = re.compile(r"\.(nii(\.gz)?|nrrd|nhdr|mha|mhd|hdr(\.gz)?|mgz|mgh)$", re.IGNORECASE)
_PACKED = r"(nii|nrrd|mha|dcm|ima|mgh|mnc|gipl)[^.]*\.(gz|bz2|xz|zst|zip|7z)"
_NOT_READ = re.compile(
    rf"\.({_PACKED}|mnc2?|par|vtk|vti|gipl|head|mif|npy|npz|h5|hdf5|tiff?|img(\.gz)?|z?raw(\.gz)?)$", re.IGNORECASE
)


def files_of(source: Source) -> list[Path]:
    return [Path(source)] if isinstance(source, str | Path) else [Path(file) for file in source]


def extension(source: Source) -> str:
    """A scan's extension in lower case, such as `.nii.gz`; empty for DICOM and for other files."""
    match = _READ.search(files_of(source)[0].name)
    return match[0].lower() if match else ""


def mask_extension(source: Source) -> str:
    """The scan's own, if that format is written."""
    return extension(source) if extension(source) in (*NIFTI, *ITK) else ".nii.gz"


def stem(path: Path) -> str:
    match = _READ.search(path.name) or _NOT_READ.search(path.name)
    return path.name[: match.start()] if match else path.name


def location(source: Source) -> Path:
    """The file, or the folder of a DICOM series, for messages."""
    first, *others = files_of(source)
    return first.parent if others and not extension(first) else first


def beside(path: Path, *extensions: str) -> Path | None:
    """The file with the same stem and one of these extensions, in lower or upper case."""
    names = (stem(path) + case for end in extensions for case in (end, end.upper()))
    return next((file for name in names if (file := path.with_name(name)).exists()), None)


def header_of(path: Path) -> Path:
    """For the voxels of an Analyze pair, its header; any other file is its own."""
    return (path.name.lower().endswith((".img", ".img.gz")) and beside(path, ".hdr", ".hdr.gz")) or path


def is_dicom(path: Path) -> bool:
    if path.suffix.lower() in (".dcm", ".ima", ".dicom"):
        return True
    if extension(path) or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(132)
    # With no preamble, it begins with an early tag of the file's meta data, or of the group after it.
    return start[128:] == b"DICM" or bool(re.match(rb"([\x02\x08]\x00[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20])", start))


def looks_like_a_scan(path: Path) -> bool:
    """Of a file that is in none of the `FORMATS`, whether it holds one all the same."""
    if path.name.lower().endswith(DATA_FILES):
        return not any(file.suffix.lower() in (".nhdr", ".mhd") for file in path.parent.iterdir())
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(extension(name) or name.lower().endswith((".dcm", "dicomdir")) for name in archive.namelist())
    return bool(_NOT_READ.search(path.name)) and header_of(path) == path
