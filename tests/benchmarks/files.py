"""What reading, writing and the page add to a run of `auto`, with the shipped model on a real scan of another site.

    python -m tests.benchmarks.files DATA

The runs share one process, so imports are left out. All but the report's own seconds is counted as the files' cost.
"""

import io
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import fire
import nibabel as nib

from common.catalog import run_bundle
from common.workflows.launcher import keep_freed_memory

from .. import dicom
from ..support import rows, voxels
from .measure import clock, hardware, head, line, size, stretched

SHAPES = (384, 384, 24), (384, 384, 240)


def timed(scan, **settings):
    """The seconds of the whole run, and those of the method."""
    with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
        whole = clock(run_bundle, "auto", dataset_dir=scan, output_dir=out, **settings)
        return whole, float(rows(Path(out, "summary.csv"))[0]["seconds"])


def main(data):
    keep_freed_memory()  # as the command line does
    hardware()
    real = min(Path(data).resolve().glob("prostate/bidmc_test/images/*"))
    head("Files and the page", "Scan", "Seconds", "Adapting", "The rest", "Its share")
    for shape in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            scan, series = stretched(real, shape, Path(folder, "scan.nii.gz")), Path(folder, "series")
            dicom.save(series, dicom.classic(dicom.planes(voxels(scan), nib.load(scan).affine)))
            if shape == SHAPES[0]:
                timed(series, output_format="dicom_seg", steps=0)  # for its imports
            for name, source, kind in ("NIfTI", scan, "same"), ("DICOM to DICOM-SEG", series, "dicom_seg"):
                whole, own = timed(source, output_format=kind)
                line(f"{size(shape)}, {name}", whole, own, whole - own, f"{100 * (1 - own / whole):.0f} %")


if __name__ == "__main__":
    fire.Fire(main)
