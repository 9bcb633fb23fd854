"""Bundles whose configs have the shapes that those in the Model Zoo do."""

import json
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from torch import nn

from common import InputError, load_network
from common.catalog import BUNDLES, METHODS
from common.models.bundle import card, grid

from ..support import FIRST, dice, mask, report, save, scan_path, voxels
from ..zoo import own_prediction, preprocessing, write_bundle

CONV = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 4, "kernel_size": 1}
WINDOW = {"_target_": "SlidingWindowInferer", "roi_size": [24, 24, 8], "mode": "gaussian"}
LOAD, SPACED = preprocessing([3.0] * 3)[:2], preprocessing([3.1, 2.7, 6.0])


def step(name, keys="pred", /, **arguments):
    return {"_target_": name, "keys": keys, **arguments}


def invert(nearest, keys="pred", source="image"):
    return step("Invertd", keys, transform="@preprocessing", orig_keys=source, nearest_interp=nearest)


SOFTMAX, ARGMAX = step("Activationsd", softmax=True), step("AsDiscreted", argmax=True)
LARGEST = step("KeepLargestConnectedComponentd", applied_labels=[1, 2, 3])
SAVE = step("SaveImaged", output_dir="$@bundle_root + '/eval'", meta_keys="pred_meta_dict")
FLIP = "$lambda x: x.flip(1)"
USUAL = [SOFTMAX, invert(False), ARGMAX]
CHAINS = {  # pre-processing, and post-processing
    "labels inverted": (SPACED, [SOFTMAX, ARGMAX, invert(True)]),
    "logits inverted": (SPACED, [invert(False), ARGMAX]),
    "cleaned, then inverted": (SPACED, [ARGMAX, LARGEST, invert(True)]),
    "inverted, then cleaned": (SPACED, [SOFTMAX, invert(False), ARGMAX, LARGEST, step("FillHolesd")]),
    "recoded": (
        SPACED,
        [SOFTMAX, invert(False), ARGMAX, step("MapLabelValued", orig_labels=[1, 2, 3], target_labels=[500, 7, 7])],
    ),
    "smoothed": (SPACED, [SOFTMAX, step("GaussianSmoothd", sigma=0.6), invert(False), ARGMAX]),
    "transposed": ([*LOAD, step("Transposed", "image", indices=[0, 3, 1, 2]), SPACED[-1]], USUAL),
    "flipped by its own code": ([*SPACED, step("Lambdad", "image", func=FLIP, inv_func=FLIP)], USUAL),
    "cropped": ([*SPACED, step("CenterSpatialCropd", "image", roi_size=[30, 60, 9])], USUAL),
    "resized": ([*LOAD, step("Resized", "image", spatial_size=[40, 50, 20], mode="trilinear"), SPACED[-1]], USUAL),
}


def bundle(folder, before=SPACED, after=USUAL, **changes):
    """Its network sorts intensities into four bands."""
    levels = torch.tensor([-0.3, -1.5, 3.0, 1.8])
    parts = {
        "network": CONV,
        "weights": {"weight": 4 * levels.view(4, 1, 1, 1, 1), "bias": -2 * levels**2},
        "transforms": before,
        "inferer": WINDOW,
        "names": ["background", "wall", "cavity", "side"],
        "postprocessing": {"_target_": "Compose", "transforms": list(after)},
    }
    return write_bundle(folder / "bundle", **parts | changes)


@pytest.fixture
def scan(source_site, tmp_path):
    original = nib.load(scan_path(source_site)).slicer[3:, :, 1:].as_reoriented([[1, -1], [0, 1], [2, -1]])
    return save(scan_path(tmp_path), np.asarray(original.dataobj), original.affine)


@pytest.fixture
def run(segment, scan):
    return lambda source, method="no_adap", **settings: segment(
        scan, method, checkpoint=None, source_bundle=source, **settings
    )


@pytest.mark.parametrize("huge", [False, True], ids=["small", "as if huge"])
@pytest.mark.parametrize("chain", CHAINS)
def test_no_adap_gives_the_bundles_own_mask(chain, huge, run, scan, tmp_path, monkeypatch):
    if huge:
        monkeypatch.setattr(card, "DENSE_VALUES", 0)
        monkeypatch.setattr(grid, "MONAI_VOXELS", 0)
    source = bundle(tmp_path, *CHAINS[chain])
    (theirs,), ours = own_prediction(source, scan), mask(run(source))
    assert len(np.unique(theirs)) > 2
    assert np.unique(ours).tolist() == np.unique(theirs).tolist()
    assert dice(ours, theirs) > (0.99 if huge else 0.9999)


def test_brats_codes_come_back_after_every_method_and_its_regions_are_scored_whole(
    sigmoid_bundle, run, scan, source_site, tmp_path
):
    paint = "$lambda x: torch.where(x[[2]] > 0, 4, torch.where(x[[0]] > 0, 1, torch.where(x[[1]] > 0, 2, 0)))"
    overrides = {"postprocessing#transforms#3#func": paint}
    for method in set(METHODS) - {"latent_clone", "ssda_minus", "adami", "ttdae"}:
        out = run(sigmoid_bundle, method, out=method, source_overrides=overrides)
        assert {0, 1, 4} <= set(np.unique(mask(out))) <= {0, 1, 2, 4}
    structures = load_network(source_bundle=sigmoid_bundle, source_overrides=overrides).card.structures
    assert [(s.name, s.values) for s in structures] == [("heart", [1, 4]), ("cavity", [2, 1, 4]), ("side", [4])]
    assert np.array_equal(mask(run(sigmoid_bundle, out="own")), own_prediction(sigmoid_bundle, scan)[0])


def test_a_bundle_that_never_inverts_or_rounds_still_gives_a_mask_on_the_scans_grid(run, tmp_path):
    expected = mask(run(bundle(tmp_path / "whole"), out="whole"))
    assert dice(mask(run(bundle(tmp_path / "a", after=[SOFTMAX, SAVE]), out="a")), expected) > 0.999
    assert dice(mask(run(bundle(tmp_path / "b", after=[ARGMAX, SAVE]), out="b")), expected) > 0.6
    assert not list(tmp_path.rglob("eval"))


def test_a_network_that_ends_in_its_own_sigmoid_is_not_given_another(run, scan, tmp_path):
    network = "$torch.nn.Sequential(torch.nn.Conv3d(1, 1, 1), torch.nn.Sigmoid())"
    weights = {"0.weight": torch.full((1, 1, 1, 1, 1), 5.0), "0.bias": torch.tensor([-5.0])}
    after = [invert(False), step("AsDiscreted", threshold=0.5)]
    source = bundle(
        tmp_path, after=after, network=network, weights=weights, names=["heart"], inferer={"_target_": "SimpleInferer"}
    )
    out = run(source)
    assert dice(mask(out), own_prediction(source, scan)[0]) > 0.999
    assert report(out)["classes"]["heart"]["quality"] > 0.9, "probabilities taken for logits would never be sure"


def test_a_transposed_bundle_takes_tags_along_the_files_slices(sigmoid_bundle, run, tmp_path):
    before = [*SPACED[:-1], step("Transposed", "image", indices=[0, 3, 1, 2]), SPACED[-1]]
    (tmp_path / "tags.csv").write_text(f"subject,class,first_slice,last_slice\n{FIRST},side,0,3")
    overrides = {"preprocessing#transforms": before, "inferer#roi_size": [8, 32, 32]}
    result = report(run(sigmoid_bundle, "ttas_r", tags=tmp_path / "tags.csv", steps=1, source_overrides=overrides))
    assert (result["slice_axis"], result["tags"]["side"]["slices"]) == (2, [[0, 3]])
    model = load_network(source_bundle=sigmoid_bundle, source_overrides=overrides)
    assert model.card.to_grid(torch.rand(1, 40, 40, 9), np.diag([2.0, 2, 8, 1]))[1].across == 0


def test_phases_that_are_loaded_under_their_own_keys_are_a_scans_channels(segment, scan, tmp_path):
    keys = ["artery", "vein"]
    before = [*(entry | {"keys": keys} for entry in SPACED), step("ConcatItemsd", keys, name="image")]
    weights = torch.load(bundle(tmp_path / "single") / "models" / "model.pt")
    weights["weight"] = weights["weight"] * torch.tensor([0.0, 1]).view(2, 1, 1, 1)  # it looks at the second alone
    source = bundle(
        tmp_path,
        before,
        [SOFTMAX, invert(False, source="artery"), ARGMAX],
        network=CONV | {"in_channels": 2},
        weights=weights,
    )
    save(tmp_path / f"{FIRST}.nii.gz", np.stack([voxels(scan)[::-1], voxels(scan)], 3), nib.load(scan).affine)
    ours = mask(segment(tmp_path / f"{FIRST}.nii.gz", "no_adap", checkpoint=None, source_bundle=source))
    assert dice(ours, own_prediction(tmp_path / "single" / "bundle", scan)[0]) > 0.9999
    with pytest.raises(SystemExit, match="the model takes 2"):
        segment(scan, "no_adap", "one", checkpoint=None, source_bundle=source)


def test_parts_are_found_under_other_ids_and_keys_and_nothing_else_is_built(run, scan, tmp_path):
    expected = own_prediction(bundle(tmp_path / "plain"), scan)[0]
    before = [entry | {"keys": ["img", "label"]} for entry in SPACED]
    before[0] |= {"reader": {"_target_": "NoSuchReader"}}
    before.append(step("EnsureTyped", "img", device="$torch.device('cuda:0')"))
    after = [
        entry | {"keys": "out"} for entry in (SOFTMAX, invert(False, source="img"), ARGMAX, SAVE | {"writer": "$1 / 0"})
    ]
    path = bundle(tmp_path) / "configs" / "inference.json"
    config = json.loads(path.read_text())
    del config["preprocessing"], config["postprocessing"]
    config["network"], config["network_def"]["device"] = "$@network_def.cuda()", "cuda"
    config["test"] = {
        "steps": {"_target_": "Compose", "transforms": before},
        "dataset": {"_target_": "Dataset", "data": "$1 / 0", "transform": "@test#steps"},
        "evaluator": {"_target_": "SupervisedEvaluator", "inferer": config.pop("inferer"), "postprocessing": after},
    }
    path.write_text(json.dumps(config))
    assert dice(mask(run(path.parents[1])), expected) > 0.9999


def test_a_stale_argument_is_named_with_the_override_that_drops_it(run, scan, tmp_path):
    source = bundle(tmp_path, network=CONV | {"img_size": 96})
    with pytest.raises(SystemExit, match="img_size") as ending:
        run(source)
    (typed,) = re.findall(r'--source_overrides "(.+)"', str(ending.value))
    typed = typed.replace("}", ", 'inferer#overlap': '$@network_def#kernel_size / 2'}")
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", BUNDLES / "no_adap/configs/inference.yaml"]
    options = [
        "--source_bundle",
        source,
        "--source_overrides",
        typed,
        "--dataset_dir",
        scan,
        "--output_dir",
        tmp_path / "out",
    ]
    subprocess.run([*command, *options], check=True)
    assert mask(tmp_path / "out").any()
    with pytest.raises(InputError, match="has no 'netwrok_def'"):
        load_network(source_bundle=source, source_overrides={"netwrok_def#img_size": None})


class Prompted(nn.Conv3d):
    def forward(self, image, points):
        return super().forward(image)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"before": [*SPACED, step("AddGuidanceSignalDeepEditd", "image")]}, "prompted model .*AddGuidanceSignal"),
        ({"inferer": {"_target_": "scripts.inferer.Vista3dInferer"}}, "prompted model"),
        ({"network": f"$__import__('importlib').import_module('{__name__}').Prompted(1, 4, 1)"}, "needs `points`"),
        ({"network": CONV | {"_target_": "torch.nn.Conv2d"}, "datalist": "$glob.glob('*.jpg')"}, "2D photographs"),
        ({"inferer": {"_target_": "SaliencyInferer", "cam_name": "CAM", "target_layers": "x"}}, "SaliencyInferer"),
        ({"network": CONV | {"stride": 2}}, "Use a segmentation model"),
        ({"before": [*SPACED, step("Lambdad", "image", func="$lambda x: x[:, 4:]")]}, "Lambdad changes the grid"),
    ],
)
def test_what_is_no_automatic_segmenter_of_scans_is_called_what_it_is(changes, message, run, tmp_path):
    with pytest.raises(SystemExit, match=message):
        run(bundle(tmp_path, **changes))
    assert not list(tmp_path.rglob("*_seg.*"))


@pytest.mark.parametrize(
    ("name", "message"), [("model.ts", "TorchScript"), ("model.pt", "TorchScript"), ("model.onnx", "ONNX")]
)
def test_a_bundle_with_only_an_exported_network_says_so(name, message, tmp_path):
    ((source := bundle(tmp_path)) / "models" / "model.pt").unlink()
    torch.jit.script(ConfigParser({"net": CONV}).get_parsed_content("net")).save(source / "models" / name)
    with pytest.raises(InputError, match=message):
        load_network(source_bundle=source)
