"""What comes back: a better model in the form that it came in, or the source's weights."""

import json
import shutil

import numpy as np
import pytest
import torch

from common import SourceInferer, load_model, load_network
from common.catalog import run_bundle
from common.files import sha256

from .. import nnunet, zoo
from ..support import FIRST, ONE_STEP, contents, dice, mask, rows, same_weights, save, scan_path, volume, voxels

STEPS = "train#trainer#epoch_length"


def score(segment, site, checkpoint, bundle="no_adap"):
    out = segment(scan_path(site), bundle, f"by {checkpoint.parent.name} {checkpoint.name}", checkpoint=checkpoint)
    return dice(mask(out), voxels(scan_path(site, kind="labels")))


def test_without_labels_the_weights_alone_repair_the_shift(hospital, checkpoint, segment, site, tmp_path):
    source, out = checkpoint.read_bytes(), tmp_path / "adapted"
    run_bundle("auto", "train", checkpoint=checkpoint, dataset_dir=hospital, output_dir=out, epochs=2, rounds=2)
    assert score(segment, site, out) > max(score(segment, site, checkpoint) + 0.1, 0.7)
    assert checkpoint.read_bytes() == source
    assert {path.name for path in out.iterdir()} == {"model.pt", "summary.csv", "index.html"}
    record = load_model(out).card.training["site"]
    assert (record["adapted_from"], record["scans"], record["labels"]) == (sha256(checkpoint), 4, 0)
    assert b"synthetic_0" not in (out / "model.pt").read_bytes()

    table = rows(out / "summary.csv")
    (kept,) = (row for row in table if row["role"] == "kept back")
    assert float(kept["adapted_quality"]) == pytest.approx(record["adapted_score"], abs=1e-5)
    assert record["adapted_score"] > record["source_score"]
    assert not kept["share"]
    assert [row["label_next"] for row in table] == ["1", "2", "3", "4"]
    assert (qualities := [float(row["adapted_quality"]) for row in table]) == sorted(qualities)
    assert f"{record['source_score']:.3f} to {record['adapted_score']:.3f}" in (out / "index.html").read_text()


def test_a_model_that_is_judged_worse_is_not_returned(adapt, source_site, model, capsys):
    out = adapt(source_site, learning_rate=1, **{STEPS: 5})
    record = (returned := load_model(out)).card.training["site"]
    assert same_weights(returned, model)
    assert (record["adapted"], record["judged_by"]) == (False, "dice")
    assert record["adapted_score"] < record["source_score"] - 0.1
    assert "these are the source's weights" in capsys.readouterr().out
    assert "these are the source&#39;s weights" in (out / "index.html").read_text()


def test_scans_without_the_anatomy_teach_nothing(adapt, model, tmp_path, monkeypatch):
    for n in range(3):
        save(tmp_path / "noise" / f"{n}.nii.gz", np.random.default_rng(n).normal(size=(64, 64, 12)))
    model.segmenter.register_forward_hook(lambda _, __, logits: logits.index_fill(1, torch.tensor([0]), 99))
    monkeypatch.setattr("common.load_network", lambda **_: model)
    out = adapt(tmp_path / "noise")
    assert "No mask was good enough" in (out / "index.html").read_text()
    assert not load_model(out).card.training["site"]["adapted"]


def test_an_nnunet_stays_one_that_its_own_predictor_runs(adapt, hospital, nnunet_folder, segment, site, unchecked):
    source = shutil.copytree(nnunet_folder, hospital.parent / "source")
    case = {"metrics": {"1": {"n_ref": 900}}, "reference_file": "/data/Doe_Jane.nii.gz"}
    (source / "fold_0" / "validation").mkdir()
    (source / "fold_0" / "validation" / "summary.json").write_text(json.dumps({"metric_per_case": [case]}))
    files = contents(source)
    out = adapt(hospital, checkpoint=source, learning_rate=0.01, **{STEPS: 6})
    assert contents(source) == files
    assert not any(b"Doe_Jane" in content for content in contents(out).values())
    for old, new in zip(load_model(source).members(), load_model(out).members(), strict=True):
        assert not torch.equal(next(old.parameters()), next(new.parameters()))
    ours = mask(segment(scan_path(site), "no_adap", checkpoint=out))
    (out / "tta_bundles.ckpt").unlink()
    stock, before = (nnunet.predict(folder, [scan_path(site)], hospital.parent / "mask") for folder in (out, source))
    assert (ours != stock).sum() < 0.05 * (before != stock).sum()


def test_the_scans_kept_back_are_judged_by_every_fold_and_flip_and_the_rest_by_one(adapt, hospital, nnunet_folder):
    table = rows(adapt(hospital, checkpoint=nnunet_folder) / "summary.csv")
    whole, single = load_network(nnunet_folder), load_network(nnunet_folder, folds=0, mirroring=False)
    for row in (next(row for row in table if row["role"] == role) for role in ("kept back", "unlabelled")):
        scan = volume(scan_path(hospital, row["subject"]), whole)
        by_all, by_one = (SourceInferer().infer(scan, model).report.verdict.quality for model in (whole, single))
        assert abs(by_all - by_one) > 1e-4
        assert float(row["source_quality"]) == pytest.approx(by_all if row["role"] == "kept back" else by_one, abs=1e-5)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"epoch": 3, "net": {f"module.{k}": v for k, v in x.items()}}])
def test_a_bundle_stays_a_bundle(wrap, adapt, hospital, sigmoid_bundle, site, tmp_path, unchecked):
    source = shutil.copytree(sigmoid_bundle, tmp_path / "source")
    flat = torch.load(source / "models" / "model.pt")
    torch.save(wrap(flat), source / "models" / "model.pt")
    (source / "models" / "model.ts").write_text("the source's weights")
    files = contents(source)
    out = adapt(hospital, source_bundle=source, **{STEPS: 4})
    assert contents(source) == files
    assert [path.name for path in out.glob("models/*")] == ["model.pt"]
    assert not same_weights(load_network(source_bundle=out), load_network(source_bundle=source))
    written = torch.load(out / "models" / "model.pt")
    assert written.keys() == wrap(flat).keys()
    assert written.get("net", {}).keys() == wrap(flat).get("net", {}).keys()
    if "net" not in written:
        run_bundle("no_adap", source_bundle=out, dataset_dir=scan_path(site), output_dir=tmp_path / "masks")
        assert np.array_equal(mask(tmp_path / "masks"), zoo.own_prediction(out, scan_path(site))[0])


def test_a_bundle_whose_copy_would_load_the_old_weights_is_refused(adapt, hospital, sigmoid_bundle):
    overrides = {"handlers#0#load_path": str(sigmoid_bundle / "models" / "model.pt")}
    with pytest.raises(SystemExit, match="would still load the source's weights"):
        adapt(hospital, source_bundle=sigmoid_bundle, source_overrides=overrides)


def test_a_vae_comes_along_and_a_second_adaptation_records_the_first(adapt, hospital, vae_checkpoint, unchecked):
    first = adapt(hospital, checkpoint=vae_checkpoint)
    second = load_model(adapt(hospital, "again", checkpoint=first))
    record = second.card.training["site"]
    assert record["adapted_from"] == sha256(first / "model.pt")
    assert record["earlier"]["adapted_from"] == sha256(vae_checkpoint)
    assert all(map(torch.equal, second.vae.parameters(), load_model(vae_checkpoint).vae.parameters()))


def test_neither_the_source_nor_other_results_are_replaced(adapt, hospital, checkpoint, segment, site, tmp_path):
    source = shutil.copytree(checkpoint.parent, tmp_path / "source")
    with pytest.raises(SystemExit, match="never changed"):
        adapt(hospital, "source", checkpoint=source, overwrite=True)
    with pytest.raises(SystemExit, match="--overwrite"):
        adapt(hospital, "source")
    segment(scan_path(site), "no_adap", "masks")
    with pytest.raises(SystemExit, match=r"summary\.csv' is not from an adaptation"):
        adapt(hospital, "masks", overwrite=True)
    assert (source / "model.pt").read_bytes() == checkpoint.read_bytes()


def test_adami_fits_the_weights_to_the_cohort(hospital, checkpoint, segment, site, tmp_path):
    with pytest.raises(SystemExit, match="has not been adapted by adami"):
        segment(site, "adami")
    run_bundle("adami", "train", checkpoint=checkpoint, dataset_dir=hospital, output_dir=tmp_path / "adami", epochs=1)
    assert score(segment, site, tmp_path / "adami", "adami") > score(segment, site, checkpoint) + 0.1
    old, new = (load_model(path).segmenter.parameters() for path in (checkpoint, tmp_path / "adami"))
    assert not any(map(torch.equal, old, new))


def test_adami_takes_no_more_of_a_label_than_its_tags_and_only_if_asked(labelled_site, checkpoint, tmp_path):
    def fitted(name, **settings):
        files = {"checkpoint": checkpoint, "dataset_dir": labelled_site, "output_dir": tmp_path / name}
        run_bundle("adami", "train", **files, **ONE_STEP | {STEPS: 4}, **settings)
        return load_model(tmp_path / name)

    for path in labelled_site.glob("labels/*"):
        save(tmp_path / "moved" / path.name, np.roll(voxels(path), 9, 0))
        save(tmp_path / "empty" / path.name, voxels(path) * (path.name != f"{FIRST}.nii.gz") * (voxels(path) < 3))
    assert same_weights(fitted("a"), fitted("b", labels_dir=tmp_path / "empty"))
    tagged = fitted("c", labels_dir=labelled_site, tags="labels")
    assert same_weights(tagged, fitted("d", labels_dir=tmp_path / "moved", tags="labels"))
    assert not same_weights(tagged, fitted("e", labels_dir=tmp_path / "empty", tags="labels"))
