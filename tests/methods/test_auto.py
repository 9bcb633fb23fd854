import json
import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from common import Refinement, load_model, make_inferer
from common.data.classes import Structure
from common.engine.views import View, gamma
from common.methods.auto.jury import merit
from common.methods.auto.refine import Looks
from common.quality.evidence import plausibility
from common.shape import log_size, sections, whole

from ..scenes import ball, case_of, predicted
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


def refined(probs, image, refinement, **settings):
    odds = refinement(probs.astype(np.float32), whole(probs.shape), Looks(case_of(image).scan), **settings)
    return odds.voxels[odds.logits > 0].dense(whole(probs.shape))


def noisy(image):
    return 1.0 + image + np.random.default_rng(0).normal(0, 0.1, image.shape)


@pytest.mark.parametrize("one_piece", [True, False])
def test_only_a_one_piece_class_loses_its_small_component(one_piece):
    large, small = ball((8, 12, 12), 6), ball((8, 30, 30), 3)
    result = refined(large | small, noisy(large | small), Refinement(), lean=0, one_piece=one_piece)
    assert result[large].mean() > 0.9
    assert result[small].any() != one_piece


@pytest.mark.parametrize(("sureness", "stays"), [(1.0, True), (0.7, False)])
def test_of_a_class_of_unknown_shape_a_small_piece_stays_if_the_candidates_agree_on_it(sureness, stays):
    large, small = ball((8, 12, 12), 6), ball((8, 30, 30), 3)
    result = refined(large + sureness * small, noisy(large | small), Refinement(), lean=0, one_piece=None)
    assert result[small].any() == stays


def test_intensity_settles_what_the_candidates_dispute_and_adds_nothing_of_its_own():
    truth, twin = ball((8, 14, 14), 6), ball((8, 32, 32), 4)
    disputed = 0.45 * ball((8, 14, 14), 9) + 0.5 * ball((8, 14, 14), 4)
    without, result = (refined(disputed, noisy(truth | twin), Refinement(w), lean=0.6, one_piece=False) for w in (0, 1))
    assert dice(result, truth) > dice(without, truth) + 0.15
    assert not result[twin].any()


def test_refinement_neither_thickens_nor_erases_a_thin_structure():
    rib = np.zeros((16, 40, 40), bool)
    rib[7, 18:21, 4:36] = True
    assert np.array_equal(refined(rib, noisy(rib), Refinement(), lean=1.2, one_piece=False), rib)


def test_the_judge_prefers_a_usual_size_one_piece_and_steady_slices():
    usual = ball((8, 20, 20), 6)
    size = log_size(sections(usual), (2, 2, 2)).tolist()
    known = Structure(1, "ball", one_piece=True, log_size_mean=size, log_size_std=[0.2] * 4)
    case = case_of(np.zeros(usual.shape), known)
    jittered = np.stack([np.roll(plane, 3 * (-1) ** (n // 2), 0) for n, plane in enumerate(usual)])
    shapes = [usual, jittered, ball((8, 20, 20), 2), ball((8, 12, 20), 5) | ball((8, 28, 20), 5), usual & False]
    regions = [predicted(shape).regions[1] for shape in shapes]
    best, *others = (merit(region, 1, case) for region in regions)
    assert max(others) < 0.7 * best
    assert [plausibility(regions[n].mask, known, case.scan, slack=0) for n in (0, -1)] == pytest.approx([1, 0])


def test_views_are_what_they_say():
    slices = torch.rand(2, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(View(degrees=90)(slices), slices.rot90(1, (2, 3)))
    wide = torch.from_numpy(ball((8, 20, 20), 6)[8:9, None, 8:33, 1:]).float()
    assert View(degrees=40, zoom=1.5)(wide).sum().item() == pytest.approx(1.5**2 * wide.sum().item(), rel=0.02)
    assert torch.equal(gamma(slices, 2).flatten().argsort(), slices.flatten().argsort())
