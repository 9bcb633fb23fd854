import os
from pathlib import Path

import pytest

from common import load_model
from common.catalog import run_bundle
from common.data.synthetic import SOURCE, TARGET, write_site

from .support import SMALL


@pytest.fixture(scope="session")
def source_site(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("source"), SOURCE, subjects=6, seed=0)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Two shifted subjects. Tests must not change it."""
    return write_site(tmp_path_factory.mktemp("target"), TARGET, subjects=2, seed=2)


@pytest.fixture(scope="session")
def checkpoint(source_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    run_bundle("no_adap", "train", dataset_dir=source_site, output_dir=folder, augmentation="paper", epochs=3, **SMALL)
    return folder / "model.pt"


@pytest.fixture(scope="session")
def vae_checkpoint(checkpoint, source_site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vae")
    run_bundle("latent_clone", "train", checkpoint=checkpoint, dataset_dir=source_site, output_dir=folder, epochs=2)
    return folder / "model.pt"


@pytest.fixture(scope="session")
def finetuned_checkpoint(vae_checkpoint, tmp_path_factory):
    """Fine-tuned on one shifted subject that is not in `site`."""
    folder = write_site(tmp_path_factory.mktemp("finetuned"), TARGET, subjects=1, seed=3)
    run_bundle("ssda_minus", "train", checkpoint=vae_checkpoint, dataset_dir=folder, output_dir=folder, epochs=1)
    return folder / "model.pt"


@pytest.fixture
def model(checkpoint):
    return load_model(checkpoint)


@pytest.fixture
def segment(checkpoint, tmp_path):
    """Run a bundle with the test model, and return its output folder."""

    def run(dataset_dir, bundle="ttas_rc", out="out", **settings):
        run_bundle(
            bundle, **{"checkpoint": checkpoint, "dataset_dir": dataset_dir, "output_dir": tmp_path / out} | settings
        )
        return tmp_path / out

    return run


@pytest.fixture
def schema():
    if not (path := os.environ.get("MONAI_META_SCHEMA")):
        pytest.skip("set MONAI_META_SCHEMA to a copy of MONAI's meta_schema_20240725.json")
    return Path(path)
