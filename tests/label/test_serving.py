"""One request to a real MONAI Label server. `make test` runs it wherever `make install-label` has been run."""

import os
import shutil

import pytest

from common.cli.export import export

from ..support import dice, mask, scan_path, voxels
from .server import make_app, serve


@pytest.mark.skipif("LABEL_VENV" not in os.environ, reason="needs MONAI Label: run `make install-label`")
def test_an_export_of_auto_gives_the_checkouts_mask_and_its_quality(checkpoint, site, segment, tmp_path):
    export("auto", models := make_app(tmp_path), checkpoint)
    with serve(models, shutil.copytree(site / "images", tmp_path / "studies")) as label:
        report, content = label.infer("auto", scan_path(site), steps=2)
    (served := tmp_path / "served.nii.gz").write_bytes(content)
    found, expected = voxels(served), mask(segment(scan_path(site), "auto", steps=2))
    assert min(dice(found == k, expected == k) for k in (1, 2, 3)) > 0.95  # Label has another build of torch
    assert report["message"].startswith(f"Quality {report['quality']:.2f}")
    assert report["adapted"]
