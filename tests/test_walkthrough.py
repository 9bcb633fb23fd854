"""The commands of docs/walkthrough.md, as they are printed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import highdicom
import nibabel as nib
import numpy as np

from common.catalog import BUNDLES

from . import dicom
from .support import rows, save, scan_path, voxels

PAGE = Path(__file__).parents[1] / "docs" / "walkthrough.md"


def lay_out(folder, model, training_scan, new_scan):
    shutil.copytree(model, folder / "model")
    shutil.copy(training_scan, folder / "training_scan.nii.gz")
    (folder / "bundles").symlink_to(BUNDLES)
    dicom.save(folder / "study" / "t2", dicom.classic(dicom.planes(voxels(new_scan), nib.load(new_scan).affine)))


def shell(folder, *blocks):
    env = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    result = subprocess.run(["bash", "-ec", "".join(blocks)], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_it_ends_with_a_valid_dicom_seg_of_the_corrected_mask(nnunet_folder, source_site, site, tmp_path):
    def segmented():
        return np.count_nonzero(highdicom.seg.segread(tmp_path / "out/t2/t2_seg.dcm").pixel_array)

    axes, first, again, check = re.findall(r"```sh\n(.+?)```", PAGE.read_text("utf-8"), re.DOTALL)
    lay_out(tmp_path, nnunet_folder, scan_path(source_site), scan_path(site))
    shell(tmp_path, axes, first)
    found = voxels(path := tmp_path / "out/t2/t2_seg.nii.gz")
    assert segmented() == np.count_nonzero(found) > np.count_nonzero(found[..., :6]) > 0
    assert "t2" in (tmp_path / "out/index.html").read_text("utf-8")

    save(path, found * (np.arange(found.shape[2]) < 6).astype(np.uint8), nib.load(path).affine)
    shell(tmp_path, axes, again, *[check] * bool(shutil.which("dciodvfy")))
    assert segmented() == np.count_nonzero(found[..., :6])
    assert [row["status"] for row in rows(tmp_path / "out/summary.csv")] == ["edited"]
