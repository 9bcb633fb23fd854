import json
import os
from pathlib import Path

import pytest
from filelock import FileLock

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
def once(tmp_path_factory):
    """Fill a folder once for all of xdist's workers, since training the test models is much of a run."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def filled(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (done := root / f"{name}.done").exists():
                (root / name).mkdir(exist_ok=True)
                fill(root / name)
                done.touch()
        return root / name

    return filled


@pytest.fixture(scope="session")
def checkpoint(source_site, once):
    def train(folder):
        settings = SMALL | {"augmentation": "paper", "epochs": 3}
        run_bundle("no_adap", "train", dataset_dir=source_site, output_dir=folder, **settings)

    return once("model", train) / "model.pt"


@pytest.fixture(scope="session")
def vae_checkpoint(checkpoint, source_site, once):
    def train(folder):
        run_bundle("latent_clone", "train", checkpoint=checkpoint, dataset_dir=source_site, output_dir=folder, epochs=2)

    return once("vae", train) / "model.pt"


@pytest.fixture(scope="session")
def finetuned_checkpoint(vae_checkpoint, source_site, tmp_path_factory, once):
    """Fit for every method. It is fine-tuned on one shifted subject that is not in `site`."""

    def train(folder):
        write_site(folder, TARGET, subjects=1, seed=3)
        adami, denoiser = map(tmp_path_factory.mktemp, ("adami", "denoiser"))
        run_bundle("adami", "train", checkpoint=vae_checkpoint, dataset_dir=source_site, output_dir=adami, **ONE_STEP)
        run_bundle("ttdae", "train", checkpoint=adami, dataset_dir=source_site, output_dir=denoiser, epochs=1)
        run_bundle("ssda_minus", "train", checkpoint=denoiser, dataset_dir=folder, output_dir=folder, epochs=1)

    return once("finetuned", train) / "model.pt"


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
def nnunet_folder(cases, once):
    """A 3D nnU-Net of two folds, with windows smaller than the scans. Tests must not change it."""
    from . import nnunet

    def train(folder):
        plans, dataset = nnunet.plan(folder, cases)
        plans["configurations"]["3d_fullres"] |= {"patch_size": [8, 32, 32], "spacing": [8, 2.8, 2.8]}
        folds = {n: nnunet.train(plans, dataset, "3d_fullres", cases, steps=120, seed=n, flips=(0, 1)) for n in (0, 1)}
        nnunet.write_model(folder, plans, dataset, "3d_fullres", folds, mirrors=(0, 1))

    return next(once("nnunet", train).rglob("fold_0")).parent


@pytest.fixture(scope="session")
def sigmoid_bundle(cases, once):
    """A 3D GroupNorm bundle, trained with stock MONAI code, whose first class holds its second."""
    return once("bundle", lambda folder: zoo.train_nested(folder / "nested", cases)) / "nested"
