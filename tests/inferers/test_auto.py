import json
import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from common import Refinement, load_model, make_inferer
from common.adaptation.quality import merit, plausibility
from common.adaptation.slices import Prior, Scan, hard_masks
from common.adaptation.views import gamma, warp
from common.model.card import Structure
from common.shape import log_size

from ..support import dice, mask, report, save, scan_path, volume, voxels


def test_it_repairs_a_shift_and_reports_what_it_adapted(segment, site):
    truth = voxels(scan_path(site, kind="labels"))
    before, after = (segment(scan_path(site), name, name) for name in ("no_adap", "auto"))
    assert dice(mask(after), truth) > max(dice(mask(before), truth) + 0.1, 0.75)
    assert "synthetic wall" in report(after)["adapted"]
    assert report(after)["quality"] > report(before)["quality"]
    assert "Check this mask" in " ".join(report(before)["warnings"])


def test_the_clone_joins_the_candidates_when_there_is_a_vae(site, model, vae_checkpoint):
    scan, auto = volume(scan_path(site), model), make_inferer("auto", steps=0)
    without, with_vae = (
        json.loads(auto(scan, m).meta["report"])["merits"] for m in (model, load_model(vae_checkpoint))
    )
    assert len(with_vae) > len(without)
    assert with_vae[: len(without)] == without


def test_a_scan_that_needs_nothing_gets_the_source_prediction_with_no_steps(source_site, model):
    scan, auto = volume(scan_path(source_site), model), make_inferer("auto")
    auto.settled = 0.8  # the small test model is less steady than a real one
    result = auto(scan, model)
    assert torch.equal(result, make_inferer("no_adap")(scan, model))
    assert "merits" not in json.loads(result.meta["report"])


def test_slices_without_the_structures_get_none_that_the_source_did_not_see(segment, site, tmp_path):
    empty = save(tmp_path / "synthetic_00.nii.gz", voxels(scan_path(site))[..., [0, 11, 0, 11, 0, 11]])
    source, guarded = (mask(segment(empty, name, name)) for name in ("no_adap", "auto"))
    assert np.array_equal(guarded, source)
    assert np.count_nonzero(mask(segment(empty, "auto", **{"inferer#guard": False}))) > np.count_nonzero(source)


def test_real_slabs_beyond_the_prostate_get_nothing_new(tmp_path):
    if not (data := os.environ.get("TTA_DATA")):
        pytest.skip("set TTA_DATA to the cohorts of docs/results.md")
    model, tested = load_model(), 0
    for label in sorted(Path(data).glob("prostate/*_test/labels/*")):
        held, scan = np.flatnonzero(voxels(label).any((0, 1))), nib.load(label.parents[1] / "images" / label.name)
        for slab in (range(held[0] - 1), range(held[-1] + 2, scan.shape[2])):
            if len(slab) >= 3:
                nib.save(scan.slicer[:, :, slab.start : slab.stop], tmp_path / "slab.nii")
                result = make_inferer("auto")(volume(tmp_path / "slab.nii", model), model)
                assert json.loads(result.meta["report"])["adapted"] == [], f"{label.name} {slab}"
                tested += 1
    assert tested


def ball(centre, radius):
    return radius >= np.linalg.norm(np.indices((16, 40, 40)).T - centre, axis=3).T


def scene(image, *, one_piece, like=None):
    sizes = {} if like is None else {"log_size_mean": log_size(like, (2, 2, 2)).tolist(), "log_size_std": [0.2] * 4}
    prior = Prior(Structure(1, "ball", 100, one_piece=one_piece, **sizes), "model")
    return Scan(torch.from_numpy(image).float()[:, None], (2, 2, 2), 2, {}, None, {1: prior})


def two_class(foreground):
    return torch.from_numpy(np.stack([1 - foreground, foreground], 1)).float()


@pytest.mark.parametrize("one_piece", [True, False])
def test_only_a_one_piece_class_loses_its_small_component(one_piece):
    large, small = ball((8, 12, 12), 6), ball((8, 30, 30), 3)
    scan = scene(1.0 + (large | small) + np.random.default_rng(0).normal(0, 0.1, large.shape), one_piece=one_piece)
    refined = Refinement()(two_class(1.0 * (large | small)), scan, lean=0, overlapping=False)[:, 1].numpy() > 0.5
    assert refined[large].mean() > 0.9
    assert refined[small].any() != one_piece


def test_intensity_settles_what_the_candidates_dispute_and_adds_nothing_of_its_own():
    truth, twin = ball((8, 14, 14), 6), ball((8, 32, 32), 4)
    scan = scene(1.0 + (truth | twin) + np.random.default_rng(0).normal(0, 0.1, truth.shape), one_piece=False)
    disputed = two_class(0.45 * ball((8, 14, 14), 9) + 0.5 * ball((8, 14, 14), 4))
    without, refined = (Refinement(w)(disputed, scan, lean=0.6, overlapping=False)[:, 1].numpy() > 0.5 for w in (0, 1))
    assert dice(refined, truth) > dice(without, truth) + 0.15
    assert not refined[twin].any()


def test_the_judge_prefers_a_usual_size_one_piece_and_steady_slices():
    usual = ball((8, 20, 20), 6)
    scan = scene(np.zeros(usual.shape), one_piece=True, like=usual)
    jittered = np.stack([np.roll(plane, 3 * (-1) ** (n // 2), 0) for n, plane in enumerate(usual)])
    shapes = [usual, jittered, ball((8, 20, 20), 2), ball((8, 12, 20), 5) | ball((8, 28, 20), 5), usual & False]
    probs = [two_class(1.0 * shape) for shape in shapes]
    best, *others = (merit(p, hard_masks(p), scan) for p in probs)
    assert max(others) < 0.7 * best
    assert [plausibility(hard_masks(probs[n]), scan, slack=0).item() for n in (0, -1)] == pytest.approx([1, 0])


def test_views_are_what_they_say():
    slices = torch.rand(2, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(warp(slices, degrees=90), slices.rot90(1, (2, 3)))
    wide = torch.from_numpy(ball((8, 20, 20), 6)[8:9, None, 8:33, 1:]).float()
    assert warp(wide, degrees=40, zoom=1.5).sum().item() == pytest.approx(1.5**2 * wide.sum().item(), rel=0.02)
    assert torch.equal(gamma(slices, 2).flatten().argsort(), slices.flatten().argsort())
