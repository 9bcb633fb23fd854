"""`--source_bundle`, on stock MONAI networks in zoo-style bundles."""

import json
import re
from dataclasses import replace
from unittest.mock import patch

import nibabel as nib
import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.bundle import ConfigParser
from monai.inferers import SlidingWindowInferer
from monai.networks.nets import BasicUNetPlusPlus
from torch import nn

from common import AdaptationInferer, RatioKL, SourceInferer, Term, ThirdParty
from common.cli.priors import priors
from common.engine.profiles import PROFILES

from ..support import FIRST, mask, report, rows, scan_path, voxels
from ..zoo import own_prediction, preprocessing, write_bundle

NAMES = ["background", "wall", "cavity", "side"]
WINDOW = {"_target_": "SlidingWindowInferer", "roi_size": [32, 32, 8], "sw_batch_size": 2, "mode": "gaussian"}
SLICES = {"_target_": "SliceInferer", "roi_size": [32, 32], "spatial_dim": 2, "sw_batch_size": 8}
DYN = {"kernel_size": [3] * 3, "strides": [1, 2, 2], "upsample_kernel_size": [2, 2], "filters": [4, 8, 8]}
NETWORKS = {
    "unet": ({"_target_": "UNet", "channels": [4, 8], "strides": [2], "dropout": 0.5}, 3, WINDOW, "json"),
    "unet_batch": ({"_target_": "UNet", "channels": [4, 8], "strides": [2], "norm": "batch"}, 3, WINDOW, "yaml"),
    "dynunet": ({"_target_": "DynUNet", **DYN, "deep_supervision": True}, 3, WINDOW, "yaml"),
    "segresnet": ({"_target_": "SegResNet", "blocks_down": [1, 1], "blocks_up": [1]}, 3, WINDOW, "json"),
    "basicunet": ({"_target_": "BasicUNet", "features": [4] * 6}, 2, SLICES, "yaml"),
    "whole": ({"_target_": "UNet", "channels": [4, 8], "strides": [2]}, 2, {"_target_": "SimpleInferer"}, "json"),
}


def bundle(folder, name="unet", *, sigmoid=False, wrap=lambda state: state, transforms=(), **changes):
    network, dims, inferer, suffix = NETWORKS[name]
    network = network | {"spatial_dims": dims, "in_channels": 1, "out_channels": 4 - sigmoid}
    torch.manual_seed(0)
    parts = {
        "network": network,
        "weights": wrap(ConfigParser({"net": network}).get_parsed_content("net").state_dict()),
        "transforms": [*preprocessing([3.0, 3.0, 8.0]), *transforms],
        "inferer": inferer,
        "names": NAMES[sigmoid:],
    }
    return write_bundle(folder / "bundle", sigmoid=sigmoid, suffix=suffix, **parts | changes)


@pytest.fixture
def run(segment, site):
    return lambda source, method="no_adap", scan=None, **settings: segment(
        scan or scan_path(site), method, checkpoint=None, source_bundle=source, **settings
    )


@pytest.fixture
def turned(site, tmp_path):
    """A scan and its label with the slices first and reversed, and the structures off centre."""
    for kind in ("images", "labels"):
        (tmp_path / "turned" / kind).mkdir(parents=True)
        scan = nib.load(scan_path(site, kind=kind)).slicer[:, :, 2:].as_reoriented([[1, 1], [2, -1], [0, -1]])
        nib.save(scan, scan_path(tmp_path / "turned", kind=kind))
    return tmp_path / "turned"


@pytest.mark.parametrize("name", ["unet", "unet_batch", "dynunet", "segresnet", "basicunet"])
def test_no_adap_gives_the_bundles_own_mask(name, run, turned, tmp_path):
    source = bundle(tmp_path, name)
    ours = mask(run(source, scan=scan_path(turned)))
    assert (ours == own_prediction(source, scan_path(turned))[0]).mean() > 0.9999


@pytest.mark.parametrize(("name", "sigmoid"), [*((name, False) for name in NETWORKS), ("segresnet", True)])
def test_it_adapts_repeatably_and_leaves_the_bundle_alone(name, sigmoid, run, tmp_path):
    source = bundle(
        tmp_path, name, sigmoid=sigmoid, transforms=[{"_target_": "DivisiblePadd", "keys": "image", "k": 2}]
    )
    files = {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}
    first, second = (run(source, "ttas_rc", out=out, steps=4, priors={"wall": 500}) for out in "ab")
    assert np.array_equal(mask(first), mask(second))
    # The same run at a rate of 0 has the same windows, precision and statistics, so only learning can set it apart.
    with patch.dict(PROFILES, fast=replace(PROFILES["fast"], learning_rate=0)):
        still = run(source, "ttas_rc", out="still", steps=4, priors={"wall": 500})
    losses, unchanged = (np.sum(report(out)["trace"]["losses"], 1) for out in (first, still))
    assert losses[0] == unchanged[0]
    assert losses[1:].sum() < unchanged[1:].sum()
    assert not np.array_equal(mask(first), mask(still))
    sources = {name: prior["source"] for name, prior in report(first)["priors"].items()}
    assert sources == {"wall": "user", "cavity": "prediction", "side": "prediction"}
    assert files == {path: path.read_bytes() for path in source.rglob("*") if path.is_file()}


def test_overlapping_classes_keep_their_probabilities_and_are_painted_with_the_users_codes(run, site, tmp_path):
    source = bundle(tmp_path, "segresnet", sigmoid=True)
    out = run(source, save_probabilities=True, label_codes={"wall": [1, 2]}, labels_dir=site)
    wall, cavity, side = regions = own_prediction(source, scan_path(site)).astype(bool)
    assert (wall & cavity).any()
    assert ((voxels(out / FIRST / f"{FIRST}_prob.nii.gz")[..., 1:] > 0.5) == np.moveaxis(regions, 0, 3)).mean() > 0.9999
    assert (mask(out) == np.where(cavity, 2, wall))[~side].mean() > 0.9999
    ours, truth = (np.isin(codes, [1, 2]) for codes in (mask(out), voxels(scan_path(site, kind="labels"))))
    expected = 2 * (ours & truth).sum() / (ours.sum() + truth.sum())
    assert float(rows(out / "metrics.csv")[0]["dice"]) == pytest.approx(expected, abs=1e-5)


def test_what_the_bundle_crops_away_is_background(run, tmp_path):
    crop = {"_target_": "CenterSpatialCropd", "keys": "image", "roi_size": [32, 32, 8]}
    others = [{"_target_": name, "keys": "image"} for name in ("ScaleIntensityd", "EnsureTyped", "ToTensord")]
    others += [{"_target_": "Resized", "keys": ["image", "label"], "spatial_size": [48, 48, 8]}]
    out = run(bundle(tmp_path, transforms=[crop, *others]), save_probabilities=True)
    assert not mask(out)[:6].any()
    np.testing.assert_allclose(voxels(out / FIRST / f"{FIRST}_prob.nii.gz").sum(3), 1, atol=1e-5)


def test_tags_count_the_files_slices_through_the_bundles_resampling(run, turned, tmp_path):
    source = bundle(tmp_path, transforms=[{"_target_": "Spacingd", "keys": "image", "pixdim": [3, 3, 3]}])
    out = run(source, "ttas_r", scan_path(turned), tags="labels", labels_dir=turned, steps=1)
    held = np.flatnonzero((voxels(scan_path(turned, kind="labels")) == 1).any((1, 2)))
    assert (report(out)["slice_axis"], report(out)["tags"]["wall"]["slices"]) == (0, [held[[0, -1]].tolist()])


def test_priors_from_a_labelled_folder_are_the_mean_area_and_are_recorded(run, turned, tmp_path):
    source, path = bundle(tmp_path), tmp_path / "priors.json"
    priors(source, turned, path)
    areas = 4 * (voxels(scan_path(turned, kind="labels")) == 2).sum((1, 2))
    assert json.loads(path.read_text())["cavity"]["area_mm2"] == pytest.approx(areas[areas > 0].mean())
    assert report(run(source, "ttas_r", priors=path, steps=1))["priors"]["cavity"]["source"] == "labels"


def test_terms_see_whole_slices_though_a_step_sees_a_patch():
    shapes, seen = [], []

    class Spy(Term):
        def __call__(self, probs, targets):
            seen.append(probs.detach())
            return 0 * probs.sum()

        def attach(self, engine):
            engine.state.run.optimizer.param_groups[0]["lr"] = 0
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.append(engine.state.output["slices"]))

    network = nn.Sequential(nn.Conv3d(1, 2, 1), nn.BatchNorm3d(2))
    network.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape[2:]))
    wrapped, spy = ThirdParty(network, inferer=SlidingWindowInferer((8, 8, 4))), Spy()
    whole = AdaptationInferer(terms=[spy], handlers=[spy], steps=3, profile="paper")(
        torch.randn(1, 1, 20, 24, 9), wrapped
    )
    assert set(shapes) == {(8, 8, 4)}
    for probs, batch in zip(seen[::2], seen[1::2], strict=True):
        torch.testing.assert_close(probs, whole.as_tensor()[0].movedim(3, 0)[batch])


def test_a_prior_steers_the_whole_volume_through_patches():
    torch.manual_seed(0)
    network = ThirdParty(nn.Sequential(nn.Conv3d(1, 1, 1), nn.GroupNorm(1, 1)), inferer=SlidingWindowInferer(8))
    result = AdaptationInferer(terms=[RatioKL()], priors={1: 80}, steps=400)(torch.randn(1, 1, 16, 16, 8), network)
    assert float(result[0, 1].mean()) == pytest.approx(80 / 256, abs=0.02)


def test_a_list_of_deep_supervision_outputs_counts_as_its_first():
    network = BasicUNetPlusPlus(2, 1, 2, (4,) * 6, deep_supervision=True).eval()
    volume = torch.randn(1, 1, 32, 32, 2)
    expected = network(volume[0].movedim(3, 0))[0].softmax(1).movedim(0, 3)
    torch.testing.assert_close(SourceInferer()(volume, ThirdParty(network)).as_tensor()[0], expected)


def test_an_ordinary_checkpoint_loads(run, tmp_path):
    def wrap(state):
        return {"epoch": 3, "state_dict": {f"module.{key}": value for key, value in state.items()}}

    plain, wrapped = bundle(tmp_path / "plain"), bundle(tmp_path / "wrapped", wrap=wrap)
    assert np.array_equal(mask(run(plain, out="a")), mask(run(wrapped, out="b")))


def test_each_bundle_gets_its_own_scripts(run, tmp_path):
    for winner in (1, 2):
        network = {"_target_": "scripts.net.Net", "out_channels": 4}
        source = bundle(tmp_path / str(winner), network=network, weights=nn.Conv3d(1, 4, 1).state_dict())
        (source / "scripts").mkdir()
        (source / "scripts" / "net.py").write_text(
            "import torch\nclass Net(torch.nn.Conv3d):\n"
            "    def __init__(self, out_channels): super().__init__(1, out_channels, 1)\n"
            f"    def forward(self, x): return 0 * super().forward(x) + torch.eye(4)[{winner}].view(4, 1, 1, 1)\n"
        )
        assert (mask(run(source, out=str(winner))) == winner).all()
        assert not list(source.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"weights": nn.Linear(1, 1)}, {}, "pickled code"),
        ({"wrap": lambda state: dict(list(state.items())[1:])}, {}, "does not hold the weights"),
        ({"network": {"_target_": "NoSuchNet"}}, {}, "NoSuchNet"),
        ({}, {"method": "latent_clone"}, "has no VAE"),
        ({}, {"label_codes": {"wall": 2}}, "one code of its own"),
        ({}, {"label_codes": {"liver": 2}}, "no class 'liver'"),
    ],
)
def test_what_cannot_work_is_refused(changes, settings, message, run, tmp_path):
    with pytest.raises(SystemExit, match=re.escape(message)):
        run(bundle(tmp_path, **changes), **settings)


def test_a_checkpoint_beside_it_or_a_folder_that_is_no_bundle_is_refused(run, segment, site, tmp_path):
    with pytest.raises(SystemExit, match="only one"):
        segment(site, source_bundle=bundle(tmp_path))
    with pytest.raises(SystemExit, match="has no configs"):
        run(site)
