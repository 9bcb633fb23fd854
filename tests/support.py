"""Helpers that several test files share."""

import csv
import json
import os
import socket
import subprocess
import sys

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from monai.bundle import ConfigParser

from common import LoadScand, ToModelGridd
from common.catalog import BUNDLES

SMALL = {
    "network_name": "UNet",
    "network_args": {"channels": [16, 24, 32], "strides": [2, 2]},
    "learning_rate": 0.01,
    "batch_size": 8,
}
ONE_STEP = {"epochs": 1, "train#trainer#epoch_length": 1}
QUICK_SITE = ONE_STEP | {"rounds": 1, "train#course#teacher": "@train#course#later_teacher"}
ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
FIRST, SECOND = "synthetic_00", "synthetic_01"


def save(path, voxels, affine=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(voxels, np.diag([2.0, 2, 8, 1]) if affine is None else affine), path)
    return path


def voxels(path):
    return np.asarray(nib.load(path).dataobj)


def scan_path(site, name=FIRST, kind="images"):
    return site / kind / f"{name}.nii.gz"


def mask(out, name=FIRST):
    return voxels(out / name / f"{name}_seg.nii.gz")


def report(out, name=FIRST):
    return json.loads((out / name / f"{name}_report.json").read_text())


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def dice(a, b):
    """Mean over the non-zero values of `b`."""
    return np.mean([2 * ((a == k) & (b == k)).sum() / ((a == k).sum() + (b == k).sum()) for k in np.unique(b[b > 0])])


def volume(path, model):
    """A scan as an inferer takes it."""
    return ToModelGridd("image", model.card)(LoadScand("image")({"image": path}))["image"][None]


def inferer(bundle, **settings):
    parser = ConfigParser()
    parser.read_config(BUNDLES / bundle / "configs" / "inference.yaml")
    parser.update(settings)
    return parser.get_parsed_content("inferer")


LPS = np.diag([-1.0, -1, 1, 1])
PATIENT = {"0010|0010": "Phantom^Synthetic", "0010|0020": "ID-7654321", "0010|0030": "19010203"}


def to_itk(scan):
    array, affine = np.asarray(scan.dataobj), LPS @ scan.affine
    image = sitk.GetImageFromArray(array.swapaxes(0, 2), isVector=array.ndim == 4)
    spacing = nib.affines.voxel_sizes(affine)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    return image


def save_itk(path, scan):
    image = to_itk(scan)
    image.SetMetaData("PatientName", PATIENT["0010|0010"])
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path.with_suffix(path.suffix.lower()))
    return path.with_suffix(path.suffix.lower()).rename(path)


def load_itk(path):
    image = sitk.ReadImage(path)
    affine = nib.affines.from_matvec(np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin())
    return nib.Nifti1Image(sitk.GetArrayFromImage(image).swapaxes(0, 2), LPS @ affine)


def save_dicom(folder, scan, series=1, suffix=".dcm"):
    """Write a series whose file names and InstanceNumbers are shuffled, and return the files in slice order."""
    image, affine, files = to_itk(scan), LPS @ scan.affine, []
    cosines = (affine[:3, :2] / nib.affines.voxel_sizes(affine)[:2]).T.ravel()
    folder.mkdir(parents=True, exist_ok=True)
    for k, number in enumerate(np.random.default_rng(0).permutation(scan.shape[2])):
        plane = sitk.GetImageFromArray(sitk.GetArrayViewFromImage(image)[k])
        plane.SetSpacing(image.GetSpacing()[:2])
        tags = PATIENT | {"0008|0060": "MR", "0020|000e": f"1.2.3.{series}", "0020|0011": series, "0020|0013": number}
        for tag, values in {"0020|0032": (affine @ [0, 0, k, 1])[:3], "0020|0037": cosines}.items():
            tags[tag] = "\\".join(f"{value:.6f}" for value in values)
        for tag, value in tags.items():
            plane.SetMetaData(tag, str(value))
        writer = sitk.ImageFileWriter()
        writer.KeepOriginalImageUIDOn()
        writer.SetFileName(str(folder / "slice.dcm"))
        writer.Execute(plane)
        files.append((folder / "slice.dcm").rename(folder / f"S{series}I{number}{suffix}"))
    return files


def save_nrrd(path, array, affine, *lines, kind="list"):
    """As text, with more header lines. A fourth axis is stored first, as 3D Slicer does."""
    *axes, origin = ("(" + ",".join(f"{x:.12g}" for x in column) + ")" for column in (LPS @ affine)[:3].T)
    array, extra = (np.moveaxis(array, 3, 0), 1) if array.ndim == 4 else (array, 0)
    header = ["NRRD0005", "type: short", f"dimension: {array.ndim}", "space: left-posterior-superior"]
    header += [f"sizes: {' '.join(map(str, array.shape))}", f"space directions: {'none ' * extra}{' '.join(axes)}"]
    header += [f"kinds: {f'{kind} ' * extra}domain domain domain", "endian: little", "encoding: raw"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        "\n".join([*header, f"space origin: {origin}", *lines, "", ""]).encode() + array.astype("<i2").tobytes("F")
    )
    return path


def torchrun(ranks, bundle, config, *arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [f"--nproc_per_node={ranks}", "--master_addr=127.0.0.1", f"--master_port={port}"]
    run = ["-m", "monai.bundle", "run", "--config_file", BUNDLES / bundle / "configs" / f"{config}.yaml"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, *run, *arguments]
    return subprocess.run(command, env=ONE_THREAD, capture_output=True, encoding="utf-8", timeout=300)


def same_weights(a, b):
    pairs = zip(a.segmenter.state_dict().values(), b.segmenter.state_dict().values(), strict=True)
    return all(first.equal(second) for first, second in pairs)


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}
