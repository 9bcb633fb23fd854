"""Several channels, as nnU-Net and BraTS store them."""

import json

import numpy as np
import pytest
import torch

from common import InputError, load_model, make_inferer
from common.catalog import run_bundle
from common.data.cohorts import find_scans

from ..support import ONE_STEP, SMALL, mask, rows, save, voxels

BRATS = ["FLAIR", "T1w", "t1gd", "T2w"]


def found(folder, names, channels):
    for name in names:
        save(folder / f"{name}.nii.gz", np.zeros((2, 2, 2), np.uint8))
    scans = find_scans(folder, channels)
    return {
        name: scan.error or [file.name.removesuffix(".nii.gz") for file in scan.files] for name, scan in scans.items()
    }


@pytest.mark.parametrize(
    ("names", "channels", "expected"),
    [
        (["imagesTs/p1_0001", "imagesTs/p1_0000"], ["T2", "ADC"], {"p1": ["p1_0000", "p1_0001"]}),
        (["a_0000", "b_0000"], [""], {"a": ["a_0000"], "b": ["b_0000"]}),
        (["amos_0001", "amos_0004"], ["CT"], {"amos_0001": ["amos_0001"], "amos_0004": ["amos_0004"]}),
        (["scan_0000", "scan_0001"], [""], {"scan_0000": ["scan_0000"], "scan_0001": ["scan_0001"]}),
        (
            [f"HGG/B_1/B_1_{end}" for end in ("t1", "t1ce", "t2", "flair", "seg")],
            BRATS,
            {"HGG_B_1": ["B_1_flair", "B_1_t1", "B_1_t1ce", "B_1_t2"]},
        ),
        (
            [f"G-1/G-1-{end}" for end in ("t1n", "t1c", "t2w", "t2f", "seg")],
            BRATS[::3],
            {"G-1": ["G-1-t2f", "G-1-t2w"]},
        ),
        (["p/adc", "p/t2"], ["T2", "ADC"], {"p": ["t2", "adc"]}),
        (["B_t1", "B_t2", "B_seg"], [""], {"B_t1": ["B_t1"], "B_t2": ["B_t2"]}),
    ],
)
def test_files_are_joined_in_the_models_order(names, channels, expected, tmp_path):
    assert found(tmp_path, names, channels) == expected


@pytest.mark.parametrize(
    ("names", "channels", "message"),
    [
        (["p1_0000"], ["T2", "ADC"], "lacks the channel 'p1_0001' (ADC)"),
        (["p1_0001"], ["T2", "ADC"], "lacks the channel 'p1_0000' (T2)"),
        (["p1_0000", "p1_0001", "p1_0002"], ["T2", "ADC"], "'p1_0002.nii.gz', and the model takes 2 (T2, ADC)"),
        (["p1_0000", "p1_0001", "p2_0000", "p2_0001"], ["CT"], "'p1_0001.nii.gz', and the model takes 1 (CT)"),
        (["p1_t1", "p1_t2", "p1_flair"], BRATS, "lacks the channel t1gd"),
        (["p1_t1", "p1_t2"], ["", ""], "does not record which"),
    ],
)
def test_a_wrong_or_missing_channel_is_named(names, channels, message, tmp_path):
    assert message in found(tmp_path, names, channels)["p1"]


def test_a_data_sets_own_channel_names_reorder_its_files(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "ADC", "1": "T2"}}))
    assert found(tmp_path / "imagesTs", ["p_0000", "p_0001"], ["T2", "ADC"]) == {"p": ["p_0001", "p_0000"]}


def test_numbered_files_that_each_hold_every_channel_stay_apart(tmp_path):
    for name in ("s_0000", "s_0001"):
        save(tmp_path / f"{name}.nii.gz", np.zeros((2, 2, 2, 2), np.uint8))
    assert list(find_scans(tmp_path, ["", ""])) == ["s_0000", "s_0001"]


def test_a_model_is_trained_on_one_layout_and_run_on_the_others(source_site, segment, tmp_path):
    for n, path in enumerate(sorted(source_site.glob("images/*"))[:3]):
        channels = [image := voxels(path), image.max() - image]
        for c, (name, channel) in enumerate(zip(("t2", "flair"), channels, strict=True)):
            save(tmp_path / f"brats/B{n}/B{n}_{name}.nii.gz", channel)
            save(tmp_path / f"raw/imagesTr/B{n}_000{c}.nii.gz", channel)
        for label in (f"brats/B{n}/B{n}_seg", f"raw/labelsTr/B{n}"):
            save(tmp_path / f"{label}.nii.gz", voxels(source_site / "labels" / path.name))
        save(tmp_path / f"joined/B{n}.nii.gz", np.stack(channels, 3))
    for name, length in ("brats", {"epochs": 1}), ("raw", ONE_STEP):
        folders = {"dataset_dir": tmp_path / name, "output_dir": tmp_path / f"{name}_run"}
        run_bundle("no_adap", "train", **folders, **length, **SMALL)
    cards = [load_model(tmp_path / f"{name}_run").card for name in ("brats", "raw")]
    assert [card.channel_list for card in cards] == [["t2", "flair"], ["", ""]]
    run = {"bundle": "no_adap", "checkpoint": tmp_path / "brats_run"}
    expected = mask(segment(tmp_path / "joined", out="a", **run), "B1")
    assert expected.any()
    for name in ("brats", "raw"):
        out = segment(tmp_path / name, out=f"{name}_out", labels_dir=tmp_path / name, **run)
        assert np.array_equal(mask(out, "B1"), expected)
        assert len(rows(out / "metrics.csv")) == 9
    with pytest.raises(SystemExit, match=r"has 1 channel, and the model takes 2 \(t2, flair\)"):
        segment(source_site, out="b", **run)


def test_a_network_whose_channels_are_not_declared_is_not_left_to_fail_in_a_convolution():
    with pytest.raises(InputError, match="takes 3 channels, and the scan gives it 2"):
        make_inferer("no_adap")(torch.rand(1, 2, 8, 8, 4), torch.nn.Conv2d(3, 2, 1))
