"""`tta-bundles prepare`."""

import json
import shutil
from collections import Counter
from pathlib import Path

import nibabel as nib
import numpy as np
from tqdm import tqdm

from ...data.formats import extension
from ...data.io import read_volume, write_volume
from ...errors import InputError, describe
from ...files import scratch
from ...folders import contents, holding_folder
from ...settings import as_choice, as_output_dir, as_path
from .layouts import DATASETS, Case


def prepare(dataset: str, src: str, dir: str) -> None:
    """Convert one of the papers' data sets to DIR/<domain>_<train or test>/{images,labels}. No image is altered.

    Args:
        dataset: mmwhs, mmwhs_dou, prostate or brats.
        src: the unpacked download; it is searched at any depth.
        dir: a new or empty folder.
    """
    find, names, example = as_choice("dataset", dataset, DATASETS)
    source, target = as_path("src", src).resolve(), as_output_dir(dir)
    files = sorted(path for path in source.rglob("*") if path.is_file() and not path.name.startswith("."))
    if not (cases := list(find(files))):
        raise InputError(f"'{source}' holds no file like {example}. Unpack the download, and pass its folder.")
    seen: dict[tuple[str, str], Case] = {}
    for case in cases:
        if (other := seen.setdefault((case.cohort, case.name), case)) is not case:
            raise InputError(f"'{other.image}' and '{case.image}' are the same case. Pass a folder with one of them.")
    with holding_folder(target):
        if contents(target):
            raise InputError(f"'{target}' is not empty. Choose a new folder.")
        with scratch(target) as partial:
            for case in tqdm(cases, desc=dataset, unit="scan", disable=None):
                _convert(case, partial / case.cohort)
            (partial / "dataset.json").write_text(json.dumps({"labels": {0: "background"} | names}, indent=1))
            for path in list(partial.iterdir()):
                path.rename(target / path.name)
    counts = sorted(Counter(case.cohort for case in cases).items())
    print(f"Wrote {target}:", ", ".join(f"{cohort} ({count})" for cohort, count in counts))


def _convert(case: Case, cohort: Path) -> None:
    image = cohort / "images" / f"{case.name}{extension(case.image) or '.nii.gz'}"
    image.parent.mkdir(parents=True, exist_ok=True)
    if extension(case.image):
        values = read_volume(case.label).voxels[0]
        shutil.copyfile(case.image, image)
    else:
        try:
            with np.load(case.image) as archive:
                values = archive["arr_1"]
                nib.save(nib.Nifti1Image(archive["arr_0"].astype(np.float32), np.eye(4)), image)
        except Exception as error:  # numpy and zipfile raise many types
            raise InputError(
                f"'{case.image}' must hold arr_0 and arr_1 ({describe(error)}). Download it again."
            ) from None
    try:
        scan = read_volume(image)
    except InputError as error:
        raise InputError(str(error).replace(str(image), str(case.image))) from None
    if values.shape != scan.shape:
        raise InputError(f"'{case.label}' is {values.shape}, and its scan {scan.shape}. Download the case again.")
    values, codes = np.rint(values), np.zeros_like(values, np.uint8)
    if unknown := set(np.unique_values(values.ravel("K")).tolist()) - {0, *case.values}:
        raise InputError(f"'{case.label}' has the label value {min(unknown):g}, which this data set does not use.")
    for value, code in case.values.items():
        codes[values == value] = code
    # These data sets pair labels with scans voxel by voxel, whatever the labels' headers say.
    write_volume(cohort / "labels" / f"{case.name}.nii.gz", codes[None], scan.affine, like=image)
