"""What every method promises on every kind of model."""

import json

import nibabel as nib
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from torch import nn

from common import load_network, make_inferer
from common.catalog import METHODS, run_bundle
from common.data.synthetic import SOURCE, TARGET, write_site
from common.reporting import writer

from . import support
from .pretend import DEVICE, Pretend
from .support import FIRST, ONE_STEP, SMALL, contents, dice, mask, report, rows, save, scan_path, volume, voxels

KINDS = ["ours", "ours in 3D", "nnU-Net", "sigmoid bundle"]
STEPS = "train#trainer#epoch_length"


@pytest.fixture(scope="module", params=KINDS)
def loader(request, source_site, once):
    """The settings that name a model of each kind, after all the later stages of training."""
    if request.param == "ours":
        return {"checkpoint": request.getfixturevalue("finetuned_checkpoint")}
    option = "source_bundle" if request.param == "sigmoid bundle" else "checkpoint"
    source = {"dataset_dir": source_site, "epochs": 1}

    def train(folder):
        if request.param == "ours in 3D":
            settings = SMALL | {"spatial_dims": 3, "augmentation": "paper", "max_grid": 32, STEPS: 150}
            run_bundle("no_adap", "train", output_dir=folder / "source", **source, **settings)
            model = {option: folder / "source"}
        elif request.param == "nnU-Net":
            model = {option: request.getfixturevalue("nnunet_folder"), "orientation": "RAS"}
        else:
            model = {option: request.getfixturevalue("sigmoid_bundle"), "label_codes": {"heart": [1, 2]}}
        run_bundle("adami", "train", output_dir=folder / "adami", **source | ONE_STEP, **model)
        run_bundle("ttdae", "train", output_dir=folder / "dae", **source, **{option: folder / "adami", STEPS: 60})
        run_bundle("latent_clone", "train", output_dir=folder / "vae", **source, **{option: folder / "dae", STEPS: 120})
        labelled = {"dataset_dir": write_site(folder / "site", TARGET, subjects=1, seed=3), option: folder / "vae"}
        run_bundle("ssda_minus", "train", output_dir=folder / "tuned", epochs=1, **labelled, **{STEPS: 10})

    return {option: once(f"contract {request.param}", train) / "tuned"}


@pytest.fixture(scope="module")
def turned(source_site, tmp_path_factory):
    """An unshifted scan and its label, cut off centre and stored in another axis order."""
    folder = tmp_path_factory.mktemp("turned")
    for kind in ("images", "labels"):
        (folder / kind).mkdir()
        scan = nib.load(scan_path(source_site, kind=kind)).slicer[2:, :-3].as_reoriented([[1, 1], [2, -1], [0, -1]])
        nib.save(scan, scan_path(folder, kind=kind))
    return folder


@pytest.mark.parametrize("method", METHODS)
def test_the_command_gives_a_good_mask_in_place_with_a_whole_report(method, loader, turned, tmp_path):
    path = next(iter(loader.values()))
    files = contents(path)
    short = {"steps": 8} if method == "ttdae" else {}
    run_bundle(method, dataset_dir=turned, output_dir=tmp_path, save_probabilities=True, **loader, **short)
    written, scan = nib.load(tmp_path / FIRST / f"{FIRST}_seg.nii.gz"), nib.load(scan_path(turned))
    assert (written.shape, written.get_data_dtype()) == (scan.shape, np.uint8)
    assert np.array_equal(written.affine, scan.affine)
    assert dice(mask(tmp_path), voxels(scan_path(turned, kind="labels"))) > 0.6
    background = voxels(tmp_path / FIRST / f"{FIRST}_prob.nii.gz")[..., 0]
    assert ((background < 0.5) == (mask(tmp_path) > 0)).mean() > 0.99

    result = report(tmp_path)
    assert (result["method"], result["slice_axis"]) == (method, 0)
    assert result["classes"].keys() == result["volumes_ml"].keys()
    assert {entry["state"] for entry in result["classes"].values()} <= {"present", "cut_off"}
    assert result["quality"] == pytest.approx(np.mean([entry["quality"] for entry in result["classes"].values()]))
    assert "slices" in json.loads((tmp_path / FIRST / f"{FIRST}_preview.json").read_text())
    assert all(file.read_bytes() == content for file, content in files.items())


@pytest.mark.parametrize("method", METHODS)
def test_from_python_it_is_repeatable_and_changes_nothing_of_the_callers(method, loader, site):
    model = load_network(**loader)
    scan, inferer = (
        volume(scan_path(site), model),
        make_inferer(method, **{} if method in ("no_adap", "adami") else {"steps": 2}),
    )
    weights, voxels_before, draws = [p.clone() for p in model.parameters()], scan.clone(), torch.get_rng_state()
    first = inferer(scan, model)
    with torch.inference_mode():
        assert torch.equal(inferer(scan.clone(), model), first)
    assert first.shape == (1, 4, *scan.shape[2:])
    assert 0 <= first.min() <= first.max() <= 1
    assert json.loads(first.meta["report"])["method"] == method
    assert all(map(torch.equal, weights, model.parameters()))
    assert torch.equal(scan, voxels_before)
    assert torch.equal(torch.get_rng_state(), draws)


@pytest.mark.parametrize("method", [method for method in METHODS if method not in ("ttas_r", "adami")])
def test_on_another_device_the_result_is_the_same_and_no_step_waits_for_it(method, loader, site, monkeypatch):
    model, pretend, waits = load_network(**loader), Pretend(), []
    settings = {"no_adap": {}, "auto": {"steps": 4, "tuning#settled": 1}}.get(method, {"steps": 4})
    scan, run = volume(scan_path(site), model), Engine.run
    inferer = support.inferer(method, **{f"inferer#{key}": value for key, value in settings.items()})
    expected = inferer(scan, model)

    def watched(engine, *arguments, **options):
        engine.add_event_handler(Events.ITERATION_STARTED(once=1), pretend.waits.clear)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: waits.extend(pretend.waits))
        return run(engine, *arguments, **options)

    monkeypatch.setattr(Engine, "run", watched)
    with pretend:
        found = inferer(scan.to(DEVICE), model)
        assert found.device == DEVICE
        assert torch.equal(found.cpu(), expected)
    assert not set(waits)


def test_auto_repairs_a_shift_and_leaves_a_good_mask_good(loader, source_site, tmp_path):
    shifted = write_site(tmp_path / "site", SOURCE, subjects=1, seed=2)
    save(scan_path(shifted), voxels(scan_path(shifted)) * np.exp(np.linspace(-1.5, 1.5, 64))[:, None, None])  # shading
    gains = {}
    for site in (source_site, shifted):
        files = {"dataset_dir": scan_path(site), "labels_dir": site, "overwrite": True}
        for method in ("no_adap", "auto"):
            run_bundle(method, output_dir=tmp_path / method, **files, **loader)
        before, after = (float(rows(tmp_path / m / "metrics_summary.csv")[-1]["dice"]) for m in ("no_adap", "auto"))
        gains[site] = after - before
    assert report(tmp_path / "auto")["adapted"]
    assert gains[source_site] > -0.02
    assert gains[shifted] > 0.03


def test_reporting_runs_no_network_and_a_failed_picture_fails_no_subject(loader, site, tmp_path, monkeypatch):
    calls, preview = [], writer.preview_subject

    def watched(*arguments):
        with nn.modules.module.register_module_forward_hook(lambda *_: calls.append(1)):
            calls.append(len(preview(*arguments)["slices"]) * 0)
        raise ValueError("no room for a picture")

    monkeypatch.setattr(writer, "preview_subject", watched)
    run_bundle("tent", dataset_dir=scan_path(site), output_dir=tmp_path, **loader)
    assert calls == [0]
    assert mask(tmp_path).any()
    assert "no room for a picture" in (tmp_path / "index.html").read_text("utf-8")
