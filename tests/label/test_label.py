"""Exported bundles in a real MONAI Label server. Run these with `make test-label`."""

import gzip
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import nibabel as nib
import numpy as np
import pytest
import torch

from common import load_model
from common.catalog import METHODS, run_bundle
from common.cli.export import export
from common.data.synthetic import TARGET, write_site

from .. import dicom
from ..support import FIRST, SECOND, SMALL, dice, load_itk, mask, rows, save, save_itk, scan_path, voxels
from .server import Client, environment, make_app, serve

pytestmark = pytest.mark.skipif("LABEL_VENV" not in os.environ, reason="needs MONAI Label: run `make test-label`")

CODES = np.array([0, 200, 500, 600], np.uint16)


@pytest.fixture(scope="module")
def models(tmp_path_factory, source_site, vae_checkpoint, finetuned_checkpoint, nnunet_folder):
    folder = tmp_path_factory.mktemp("label")
    models = make_app(folder)
    shutil.copytree(source_site / "images", folder / "coded" / "images")
    for path in (source_site / "labels").iterdir():
        save(folder / "coded" / "labels" / path.name, CODES[voxels(path)])
    run_bundle("no_adap", "train", dataset_dir=folder / "coded", output_dir=folder, epochs=3, **SMALL)
    coded = {"checkpoint": folder, "dataset_dir": folder / "coded", "output_dir": folder / "coded_vae"}
    run_bundle("latent_clone", "train", epochs=2, **coded)
    with_vae = {"checkpoint": nnunet_folder, "dataset_dir": source_site, "output_dir": folder / "nnunet_vae"}
    run_bundle("latent_clone", "train", epochs=1, **with_vae)
    for name, method, checkpoint in [
        ("coded", "ttas_rc", folder),
        ("untrained", "ssda_minus", vae_checkpoint),
        ("coded_untrained", "ssda_minus", folder / "coded_vae"),
        ("nnunet", "auto", nnunet_folder),
        ("nnunet_untrained", "ssda_minus", folder / "nnunet_vae"),
    ]:
        export(method, folder, checkpoint)
        (folder / method).rename(models / name)
    for method in METHODS:
        export(method, models, finetuned_checkpoint)
    version = models / "coded" / "scripts" / "common" / "version.py"
    version.write_text(version.read_text().replace('__version__ = "', '__version__ = "other-'))
    return models


@pytest.fixture(scope="module")
def label(models, site):
    with serve(models, shutil.copytree(site / "images", models.parent / "studies")) as client:
        yield client


@pytest.fixture(scope="module")
def scan(site, tmp_path_factory):
    """Stored in another axis order and spacing than the model's, so that a missing inversion would show."""
    original = nib.load(scan_path(site)).slicer[3:, :-6].as_reoriented([[1, -1], [0, 1], [2, -1]])
    path = tmp_path_factory.mktemp("scan") / f"{FIRST}.nii.gz"
    return save(path, np.asarray(original.dataobj), original.affine @ np.diag([0.9, 1.1, 1, 1]))


def infer(label, *args, **options):
    report, content = label.infer(*args, **options)
    return report, nib.Nifti1Image.from_bytes(gzip.decompress(content))


def served(label, *args, **options):
    return np.asarray(infer(label, *args, **options)[1].dataobj)


def command_line(bundle, scan, out, *options):
    """In Label's venv, where this project is not installed."""
    command = ["python", "-m", "monai.bundle", "run", "--config_file", bundle / "configs" / "inference.yaml"]
    subprocess.run(
        [*command, "--dataset_dir", scan, "--output_dir", out, *options], check=True, env=environment(), cwd="/"
    )
    return mask(out)


@pytest.mark.parametrize("name", [*METHODS, "coded"])
def test_the_mask_is_the_command_lines_and_the_report_comes_back(name, label, models, scan, tmp_path):
    report, image = infer(label, name, scan)
    expected = command_line(models / name, scan, tmp_path)
    assert np.array_equal((CODES if name == "coded" else np.arange(4))[image.dataobj], expected)
    np.testing.assert_allclose(image.affine, nib.load(scan).affine, atol=1e-4)
    assert list(report["label_names"].values()) == [1, 2, 3]
    assert next(iter(report.values())).startswith(f"Quality {report['quality']:.2f}")
    assert expected.max() == 600 if name == "coded" else expected.any()
    assert report["method"] == ("ttas_rc" if name == "coded" else name)
    assert 0 <= report["quality"] <= 1
    assert report["versions"]["tta-bundles"].startswith("other-") == (name == "coded"), "another bundle's code ran"


def test_an_nrrd_upload_gives_the_same_mask(label, scan, tmp_path):
    _, content = label.infer("no_adap", save_itk(tmp_path / "scan.nrrd", nib.load(scan)))
    (tmp_path / "mask.nrrd").write_bytes(content)
    assert np.array_equal(load_itk(tmp_path / "mask.nrrd").dataobj, served(label, "no_adap", scan))


def test_repeated_and_interleaved_requests_do_not_affect_each_other(label, scan, site):
    other = scan_path(site, SECOND)
    calls = [("ttas_rc", scan, {}), ("ttas_rc", other, {"steps": 2}), ("coded", scan, {}), ("no_adap", other, {})]
    alone = [served(label, name, path, **options) for name, path, options in calls]
    with ThreadPoolExecutor(4) as pool:
        together = pool.map(lambda c: served(Client(label.url), c[0], c[1], **c[2]), calls[::-1] * 2)
    assert all(np.array_equal(a, b) for a, b in zip(together, alone[::-1] * 2, strict=True))


def test_options_take_effect_for_their_request_alone(label, models, scan, tmp_path):
    default, _ = infer(label, "ttas_rc", scan)
    report, image = infer(label, "ttas_rc", scan, profile="paper", steps="7", tags='{"synthetic wall": [2, 5]}')
    assert (report["steps"], report["settings"]["profile"]) == (7, "paper")
    assert report["tags"]["synthetic wall"] == {"source": "request", "slices": [[2, 5]]}
    (tmp_path / "tags.csv").write_text(f"subject,class,first_slice,last_slice\n{FIRST},1,2,5")
    options = ["--profile", "paper", "--steps", "7", "--tags", tmp_path / "tags.csv"]
    assert np.array_equal(image.dataobj, command_line(models / "ttas_rc", scan, tmp_path / "out", *options))
    again, _ = infer(label, "ttas_rc", scan)
    assert (again["steps"], again["tags"]) == (default["steps"], default["tags"])


@pytest.mark.parametrize("options", [{"profile": "quick"}, {"steps": "$1 + 1"}, {"tags": {"liver": [1, 2]}}])
def test_a_wrong_option_is_an_error(options, label, scan):
    assert label.post("ttas_rc", scan, **options).status_code == 500


def test_a_second_model_file_or_weights_that_do_not_fit_are_errors(label, models, scan):
    folder, expected = models / "tent" / "models", served(label, "tent", scan)
    shutil.copyfile(models / "coded" / "models" / "model.pt", folder / "a.pt")
    assert label.post("tent", scan, model_filename="a.pt").status_code == 500
    (folder / "a.pt").unlink()
    state = torch.load(folder / "model.pt")
    torch.save({key.replace("segmenter", "module"): value for key, value in state.items()}, folder / "model.pt")
    assert label.post("tent", scan).status_code == 500
    torch.save(state, folder / "model.pt")
    assert np.array_equal(served(label, "tent", scan), expected)


def test_training_replaces_the_model_that_the_next_request_uses(label, models, site, tmp_path):
    folder, scan = models / "untrained", scan_path(site)
    before = (folder / "models" / "model.pt").read_bytes()
    assert label.post("untrained", scan).status_code == 500
    label.submit(SECOND, scan_path(site, SECOND, "labels"))
    label.train("untrained", max_epochs=1).raise_for_status()
    first = served(label, "untrained", scan)
    assert np.array_equal(first, command_line(folder, scan, tmp_path / "first"))
    assert dice(first, voxels(scan_path(site, kind="labels"))) > 0.7
    assert [path.read_bytes() for path in folder.glob("models/*.previous")] == [before]

    label.submit(FIRST, scan_path(site, kind="labels"))
    label.train("untrained", max_epochs=1).raise_for_status()
    assert load_model(folder / "models").card.training["finetuned"]["subjects"] == 2
    second = served(label, "untrained", scan)
    assert not np.array_equal(second, first)
    assert np.array_equal(second, command_line(folder, scan, tmp_path / "second"))
    assert [path.name for path in folder.glob("models/*.pt")] == ["model.pt"]


def test_a_viewer_gets_and_submits_classes_numbered_from_one(label, models, site, tmp_path):
    label.submit(SECOND, scan_path(site, SECOND, "labels"))
    label.train("coded_untrained", max_epochs=1).raise_for_status()
    assert load_model(models / "coded_untrained" / "models").card.codes == CODES.tolist()
    _, content = label.infer("coded_untrained", scan_path(site), result_extension=".nrrd", result_dtype="uint8")
    (tmp_path / "mask.nrrd").write_bytes(content)
    assert dice(np.asarray(load_itk(tmp_path / "mask.nrrd").dataobj), voxels(scan_path(site, kind="labels"))) > 0.6


def test_labels_own_pydicom_reads_dicom(label, models, site, tmp_path):
    scan = nib.load(scan_path(site))
    dicom.save(tmp_path / FIRST, dicom.enhanced(dicom.planes(np.asarray(scan.dataobj), scan.affine)))
    expected = served(label, "no_adap", scan_path(site))
    assert np.array_equal(command_line(models / "no_adap", tmp_path / FIRST, tmp_path / "out"), expected)


def test_an_nnunet_is_served_and_fine_tuned(label, models, site, tmp_path):
    scan, truth = scan_path(site), voxels(scan_path(site, kind="labels"))
    report, image = infer(label, "nnunet", scan)
    assert np.array_equal(image.dataobj, command_line(models / "nnunet", scan, tmp_path))
    assert dice(np.asarray(image.dataobj), truth) > 0.7
    assert report["label_names"].keys() >= report["classes"].keys() == {"wall", "cavity", "side"}
    label.submit(SECOND, scan_path(site, SECOND, "labels"))
    label.train("nnunet_untrained", max_epochs=1).raise_for_status()
    assert dice(served(label, "nnunet_untrained", scan), truth) > 0.6


def test_train_adapts_auto_to_the_labelled_and_the_unlabelled_studies_together(models, site, tmp_path):
    """On a server of its own, since it needs more studies, and none labelled at first."""
    own, hospital = make_app(tmp_path), write_site(tmp_path / "hospital", TARGET, subjects=4, seed=5)
    export("auto", own, models.parent.parent)
    folder, truth = own / "auto", voxels(scan_path(site, kind="labels"))
    source = load_model(folder / "models")
    with serve(own, hospital / "images") as label:
        label.train("auto", max_epochs=1, val_split=0).raise_for_status()
        ranking = rows(folder / "eval" / "summary.csv")
        assert [row["label_next"] for row in ranking] == ["1", "2", "3", "4"]
        first = load_model(folder / "models")
        assert first.card.training["site"]["adapted_from"] == source.sha256
        assert len(list(folder.glob("models/*.previous"))) == 1

        label.submit(name := ranking[0]["subject"], scan_path(hospital, name, "labels"))
        label.train("auto", max_epochs=1).raise_for_status()
        table = rows(folder / "eval" / "summary.csv")
        assert [row["label_next"] for row in table] == ["1", "2", "3", ""]
        assert (table[-1]["subject"], table[-1]["role"]) == (name, "labelled")
        assert float(table[-1]["source_dice"]) > 0.6, "the viewer's numbers were not read as the model's codes"
        answer = served(label, "auto", scan_path(site))
    assert np.array_equal(CODES[answer], command_line(folder, scan_path(site), tmp_path / "out"))
    run_bundle("no_adap", checkpoint=folder / "models", dataset_dir=scan_path(site), output_dir=tmp_path / "plain")
    assert dice(mask(tmp_path / "plain"), CODES[truth]) > 0.7


def test_the_other_bundles_refuse_to_train_and_keep_their_model(label, models, site):
    label.submit(SECOND, scan_path(site, SECOND, "labels"))
    for name in ("no_adap", "latent_clone", "ttdae"):
        before = (models / name / "models" / "model.pt").read_bytes()
        assert label.train(name, max_epochs=1).status_code == 500
        assert (models / name / "models" / "model.pt").read_bytes() == before
        assert label.post(name, scan_path(site)).ok
