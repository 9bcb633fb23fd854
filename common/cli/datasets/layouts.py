"""Where each of the papers' data sets keeps its cases, what its label values mean, and how it is split."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError

NII = r"\.nii(?:\.gz)?"
HEART = {1: "myocardium", 2: "left atrium", 3: "left ventricle", 4: "ascending aorta"}
MMWHS_TEST = {"ct": {"1003", "1008", "1014", "1019"}, "mr": {"1007", "1009", "1018", "1019"}}
RUNMC_TEST = {2, 5, 7, 8, 12, 15, 17, 20, 22, 26}
BRATS_SEQUENCES = {"t1": ("t1", "t1n"), "t1ce": ("t1ce", "t1c"), "t2": ("t2", "t2w"), "flair": ("flair", "t2f")}
BRATS_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Case:
    """`values` maps each value that its label may hold to our code. An `.npz` image holds its label too."""

    cohort: str
    name: str
    image: Path
    label: Path
    values: dict[int, int]


def mmwhs(files: list[Path]) -> Iterator[Case]:
    values = {205: 1, 420: 2, 421: 2, 500: 3, 820: 4, 550: 0, 600: 0, 850: 0}
    for image, (modality, number) in _matching(files, rf"(ct|mr)_train_(\d+)_image{NII}"):
        label = _beside(image, f"{modality}_train_{number}_label")
        split = "test" if number in MMWHS_TEST[modality] else "train"
        yield Case(f"{modality}_{split}", f"{modality}_{number}", image, label, values)


def mmwhs_dou(files: list[Path]) -> Iterator[Case]:
    values = {1: 1, 2: 2, 3: 3, 4: 4, 5: 0}
    for image, (modality, number) in _matching(files, rf"image_(ct|mr)_(\d+){NII}"):
        label = _beside(image, f"gth_{modality}_{number}")
        yield Case(f"{modality}_test", f"{modality}_{number}", image, label, values)
    for archive, (number,) in _matching(files, r".*?(\d+)\D*\.npz"):
        named = re.findall(r"(?<![a-z])(ct|mr)", f"{archive.parent.name}/{archive.stem}".lower())
        if len(found := named[-1:] or [key for key, numbers in MMWHS_TEST.items() if number in numbers]) != 1:
            raise InputError(f"'{archive}' does not say whether it is CT or MR. Put ct or mr in its name.")
        yield Case(f"{found[0]}_test", f"{found[0]}_{number}", archive, archive, values)


def prostate(files: list[Path]) -> Iterator[Case]:
    for image, (number,) in _matching(files, rf"case(\d+){NII}"):
        site, label = image.parent.name.lower(), _beside(image, f"case{number}_segmentation")
        trains = site == "bmc" or (site == "runmc" and int(number) not in RUNMC_TEST)
        yield Case(f"{site}_{'train' if trains else 'test'}", f"{site}_case{number}", image, label, {1: 1, 2: 1})


def brats(files: list[Path]) -> Iterator[Case]:
    labels = list(_matching(files, rf"(.+)([_-])seg{NII}"))
    patients = {name: re.sub(r"(?<=-\d{5})-\d{3}$", "", name) for _, (name, _) in labels}  # without the time point
    order = sorted(set(patients.values()), key=lambda patient: hashlib.sha256(patient.encode()).digest())
    test = set(order[: max(1, round(BRATS_TEST_SHARE * len(order)))])
    for label, (name, joint) in labels:
        # From 2023, enhancing tumor is 3, and 4 is the resection cavity.
        values = {1: 1, 2: 1, 3: 1, 4: 0} if joint == "-" else {1: 1, 2: 1, 4: 1}
        for sequence, endings in BRATS_SEQUENCES.items():
            image = _beside(label, name + joint + endings[joint == "-"])
            yield Case(f"{sequence}_{'test' if patients[name] in test else 'train'}", name, image, label, values)


DATASETS: dict[str, tuple[Callable[[list[Path]], Iterator[Case]], dict[int, str], str]] = {
    "mmwhs": (mmwhs, HEART, "ct_train_1001_image.nii.gz"),
    "mmwhs_dou": (mmwhs_dou, HEART, "image_ct_1003.nii.gz or ct_1003.npz"),
    "prostate": (prostate, {1: "prostate"}, "BMC/Case00.nii.gz"),
    "brats": (brats, {1: "whole tumor"}, "<id>/<id>_seg.nii.gz or <id>/<id>-seg.nii.gz"),
}


def _matching(files: list[Path], pattern: str) -> Iterator[tuple[Path, tuple[str, ...]]]:
    for file in files:
        if match := re.fullmatch(pattern, file.name.lower()):
            yield file, match.groups()


def _beside(file: Path, stem: str) -> Path:
    """The NIfTI file of this name in any letter case, in the same folder."""
    for other in sorted(file.parent.iterdir()):
        if other.name.lower() in (f"{stem}.nii.gz", f"{stem}.nii"):
            return other
    raise InputError(f"'{file}' has no '{stem}.nii.gz' beside it. Download the case again, or remove it.")
