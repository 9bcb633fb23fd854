import json
import os
from pathlib import Path

import pytest

from common import load_model
from common.catalog import run_bundle
from common.data.synthetic import SOURCE, TARGET, write_site

from . import zoo
from .metadata import SCHEMA
from .support import ONE_STEP, SMALL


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
def finetuned_checkpoint(vae_checkpoint, source_site, tmp_path_factory):
    """Fit for every method. It is fine-tuned on one shifted subject that is not in `site`."""
    folder = write_site(tmp_path_factory.mktemp("finetuned"), TARGET, subjects=1, seed=3)
    adami, denoiser = map(tmp_path_factory.mktemp, ("adami", "denoiser"))
    run_bundle("adami", "train", checkpoint=vae_checkpoint, dataset_dir=source_site, output_dir=adami, **ONE_STEP)
    run_bundle("ttdae", "train", checkpoint=adami, dataset_dir=source_site, output_dir=denoiser, epochs=1)
    run_bundle("ssda_minus", "train", checkpoint=denoiser, dataset_dir=folder, output_dir=folder, epochs=1)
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
def schema(tmp_path):
    (own := tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
    return Path(os.environ.get("MONAI_META_SCHEMA", own))


@pytest.fixture(scope="session")
def cases(source_site):
    return [([path], source_site / "labels" / path.name) for path in sorted(source_site.glob("images/*"))[:4]]


@pytest.fixture(scope="session")
def nnunet_folder(cases, tmp_path_factory):
    """A 3D nnU-Net of two folds, with windows smaller than the scans. Tests must not change it."""
    from . import nnunet

    plans, dataset = nnunet.plan(folder := tmp_path_factory.mktemp("nnunet"), cases)
    plans["configurations"]["3d_fullres"] |= {"patch_size": [8, 32, 32], "spacing": [8, 2.8, 2.8]}
    folds = {n: nnunet.train(plans, dataset, "3d_fullres", cases, steps=120, seed=n, flips=(0, 1)) for n in (0, 1)}
    return nnunet.write_model(folder, plans, dataset, "3d_fullres", folds, mirrors=(0, 1))


@pytest.fixture(scope="session")
def sigmoid_bundle(cases, tmp_path_factory):
    """A 3D GroupNorm bundle, trained with stock MONAI code, whose first class holds its second."""
    return zoo.train_nested(tmp_path_factory.mktemp("bundle") / "nested", cases)
