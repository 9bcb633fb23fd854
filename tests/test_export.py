import json
import os
import subprocess
import sys
import sysconfig
import venv

import numpy as np
import pytest
import torch
from monai.bundle import ckpt_export, create_workflow, verify_metadata, verify_net_in_out

from common import InputError, load_model
from common.catalog import BUNDLES, METHODS
from common.cli.export import export

from .support import mask, scan_path


@pytest.fixture(scope="module")
def exported(finetuned_checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    for method in METHODS:
        export(method, folder, finetuned_checkpoint)
    return folder


@pytest.fixture
def bundle(request, exported, monkeypatch):
    """An exported bundle whose `scripts` can be imported, as in the Model Zoo's own checks."""
    monkeypatch.syspath_prepend(exported / request.param)
    for name in [name for name in sys.modules if name.split(".")[0] == "scripts"]:
        del sys.modules[name]
    return exported / request.param


@pytest.mark.parametrize("bundle", METHODS, indirect=True)
def test_the_model_zoos_checks_pass_with_no_settings(bundle, finetuned_checkpoint, tmp_path):
    files = {"meta_file": str(bundle / "configs/metadata.json"), "config_file": str(bundle / "configs/inference.yaml")}
    verify_net_in_out("network_def", n=4, **files)
    ckpt_export(filepath=tmp_path / "model.ts", bundle_root=str(bundle), **files)
    slices = torch.randn(2, 1, 32, 32)
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts")(slices), load_model(finetuned_checkpoint)(slices))
    for config in bundle.glob("configs/*.yaml"):
        kind = "train" if config.stem == "train" else "infer"
        workflow = create_workflow(config_file=str(config), workflow_type=kind, logging_file=False)
        assert workflow.check_properties() == []
    assert [path.relative_to(bundle).as_posix() for path in bundle.rglob("*.pt")] == ["models/model.pt"]
    assert "](" not in (bundle / "docs" / "README.md").read_text("utf-8")


@pytest.mark.parametrize("method", METHODS)
def test_metadata_follows_monais_schema(method, exported, schema):
    verify_metadata(meta_file=str(exported / method / "configs" / "metadata.json"), filepath=schema)


def test_metadata_is_the_models_own(exported, tmp_path):
    metadata = json.loads((exported / "tent" / "configs" / "metadata.json").read_text())
    output = metadata["network_data_format"]["outputs"]["pred"]
    assert (output["num_channels"], output["channel_def"]["2"]) == (4, "synthetic cavity")
    assert metadata["pytorch_version"] == torch.__version__.split("+")[0]
    assert metadata["version"] in metadata["changelog"]
    assert "common" not in metadata["required_packages_version"]
    assert "NCI-ISBI" not in metadata["data_source"]
    assert "eval_metrics" not in metadata
    export("tent", tmp_path)
    figures = json.loads((tmp_path / "tent" / "configs" / "metadata.json").read_text())["eval_metrics"]
    assert figures["mean_dice"].keys() == figures["unadapted_mean_dice"].keys()
    assert "NCI-ISBI" in (tmp_path / "tent" / "docs" / "data_license.txt").read_text("utf-8")


def test_it_runs_from_any_folder_without_this_project_and_gives_the_same_mask(exported, segment, site, tmp_path):
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    # The libraries, without the .pth file that makes this project importable.
    run = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}}
    assert subprocess.run([python, "-c", "import common"], capture_output=True, **run).returncode
    command = [python, "-m", "monai.bundle", "run", "--config_file", exported / "ttas_rc/configs/inference.yaml"]
    subprocess.run([*command, "--dataset_dir", scan_path(site), "--output_dir", "there"], check=True, **run)
    assert np.array_equal(
        mask(tmp_path / "there"), mask(segment(scan_path(site), checkpoint=exported / "ttas_rc/models/model.pt"))
    )


def test_nothing_is_replaced_unasked(checkpoint, tmp_path):
    export("tent", tmp_path)
    with pytest.raises(InputError, match="--overwrite"):
        export("tent", tmp_path, checkpoint)
    export("tent", tmp_path, checkpoint, overwrite=True)
    assert (tmp_path / "tent" / "models" / "model.pt").read_bytes() == checkpoint.read_bytes()
    with pytest.raises(InputError, match="not an exported bundle"):
        export("tent", BUNDLES, overwrite=True)


def test_loading_takes_the_files_own_shape_and_is_always_strict(checkpoint, finetuned_checkpoint):
    model, state = load_model(checkpoint), torch.load(finetuned_checkpoint)
    model.load_state_dict(state, strict=False)
    assert all(torch.equal(state[f"finetuned.{key}"], value) for key, value in model.finetuned.state_dict().items())
    assert not model.finetuned.training
    del state[next(key for key in state if key.startswith("segmenter"))]
    with pytest.raises(RuntimeError, match="Missing key"):
        model.load_state_dict(state, strict=False)


def test_an_nnunet_is_exported_as_one_file_and_gives_the_folders_mask(nnunet_folder, segment, site, tmp_path):
    settings = {"folds": 1, "orientation": "RAS"}
    export("ttas_rc", tmp_path, nnunet_folder, **settings)
    bundle = tmp_path / "ttas_rc"
    assert [path.name for path in (bundle / "models").iterdir()] == ["model.pt"]
    assert "nnunetv2" in json.loads((bundle / "configs" / "metadata.json").read_text())["required_packages_version"]
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", bundle / "configs/inference.yaml"]
    subprocess.run([*command, "--dataset_dir", scan_path(site), "--output_dir", "there"], check=True, cwd=tmp_path)
    assert np.array_equal(
        mask(tmp_path / "there"), mask(segment(scan_path(site), checkpoint=nnunet_folder, **settings))
    )
    files = {
        "meta_file": str(bundle / "configs/metadata.json"),
        "config_file": str(BUNDLES / "tent/configs/inference.yaml"),
    }
    verify_net_in_out("network_def", checkpoint=str(bundle / "models"), **files)
