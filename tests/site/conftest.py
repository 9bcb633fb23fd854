import shutil

import pytest

from common.catalog import run_bundle
from common.data.synthetic import TARGET, write_site

from ..support import QUICK_SITE


@pytest.fixture(scope="session")
def labelled_site(tmp_path_factory):
    """Four shifted subjects that are not in `site`. Tests must not change it."""
    return write_site(tmp_path_factory.mktemp("hospital"), TARGET, subjects=4, seed=5)


@pytest.fixture
def hospital(labelled_site, tmp_path):
    """Its scans, with an empty labels/."""
    shutil.copytree(labelled_site / "images", tmp_path / "hospital" / "images")
    (tmp_path / "hospital" / "labels").mkdir()
    return tmp_path / "hospital"


@pytest.fixture
def adapt(checkpoint, tmp_path):
    """Adapt the test model briefly, and return the output folder."""

    def run(dataset_dir, out="adapted", **settings):
        model = {} if "source_bundle" in settings else {"checkpoint": checkpoint}
        run_bundle("auto", "train", dataset_dir=dataset_dir, output_dir=tmp_path / out, **model | QUICK_SITE | settings)
        return tmp_path / out

    return run


@pytest.fixture
def unchecked(monkeypatch):
    """Let any student pass."""
    for name in ("GAIN", "LABELLED_GAIN"):
        monkeypatch.setattr(f"common.site.trainer.{name}", -1)
