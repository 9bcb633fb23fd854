import copy
import json
import os
from dataclasses import fields, replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch

from common import AutoInferer, InputError, ThirdParty, Tuning, load_model, make_inferer
from common.data.classes import Structure
from common.data.sketches import pack, sketch
from common.data.tally import Tally
from common.engine import contrast
from common.engine.norms import statistics_gap
from common.engine.scan import Scan
from common.engine.views import View
from common.methods.auto.candidates import Candidate
from common.methods.auto.inferer import FROM_NOTHING, UNSETTLED
from common.methods.auto.repair import Appearance
from common.methods.auto.search import Opinion, Search
from common.methods.auto.tags import tags_and_area
from common.methods.auto.turning import WAS_TURNED
from common.methods.layouts import layouts
from common.models.priors import Prior
from common.quality.places import Spot
from common.shape import whole

from ..scenes import Reader, ball, predicted, sighted, volume_of
from ..support import dice, mask, report, save, scan_path, volume, voxels


def test_it_repairs_a_shift_and_says_what_it_changed(segment, site):
    truth = voxels(scan_path(site, kind="labels"))
    before, after = (segment(scan_path(site), name, name) for name in ("no_adap", "auto"))
    assert dice(mask(after), truth) > max(dice(mask(before), truth) + 0.1, 0.75)
    assert "synthetic wall" in report(after)["adapted"]
    assert report(after)["quality"] > report(before)["quality"]
    assert "Check this mask" in " ".join(report(before)["warnings"])
    assert "What was changed" in (after / "index.html").read_text("utf-8")
    assert "here:</b> its outline" in (before / "index.html").read_text("utf-8")


def test_a_vae_and_steps_on_the_weights_each_add_a_candidate(site, model, vae_checkpoint, monkeypatch):
    heard, hear = [], Search._hear
    monkeypatch.setattr(Search, "_hear", lambda self, *args: heard.append(args[0]) or hear(self, *args))
    scan = volume(scan_path(site), model)
    assert make_inferer("auto", steps=0).infer(scan, model).report.history.steps == 0
    count = len(heard)
    steps = make_inferer("auto", steps=4).infer(scan, model).report.history.steps
    assert steps == 4 * (len(heard) - 2 * count) > 0
    assert not any(candidate.clone for candidate in heard)
    make_inferer("auto", steps=0).infer(scan, load_model(vae_checkpoint))
    assert any(candidate.clone for candidate in heard)


def test_a_scan_that_needs_nothing_gets_the_source_prediction(source_site, model):
    scan, auto = volume(scan_path(source_site), model), make_inferer("auto")
    auto.tuning.settled = 0.7  # the small test model is less steady than a real one
    result = auto(scan, model)
    assert torch.equal(result, make_inferer("no_adap")(scan, model))
    assert json.loads(result.meta["report"])["changes"] == []


def test_slices_without_the_structures_get_none_that_the_source_did_not_see(segment, site, tmp_path):
    empty = save(tmp_path / "synthetic_00.nii.gz", voxels(scan_path(site))[..., [0, 11, 0, 11, 0, 11]])
    source, adapted = (segment(empty, name, name) for name in ("no_adap", "auto"))
    assert np.array_equal(mask(adapted), mask(source))
    assert report(adapted)["warnings"]


@pytest.fixture
def prostates():
    if not (data := os.environ.get("TTA_DATA")):
        pytest.skip("set TTA_DATA to the cohorts of docs/results.md")
    return [
        (label.parents[1] / "images" / label.name, label)
        for label in sorted(Path(data).glob("prostate/*_test/labels/*"))
    ]


def test_real_lying_headers_are_mostly_overruled_and_sound_ones_never(prostates, segment, tmp_path):
    results = []
    for image, label in prostates:
        scan, truth = nib.load(image), voxels(label)
        for name, signs in (("sound", 1), ("lying", [[-1], [-1], [1], [1]])):
            save(tmp_path / "scans" / f"{name}.nii", np.asarray(scan.dataobj), signs * scan.affine)
        out = segment(tmp_path / "scans", "auto", checkpoint=None, overwrite=True, html=False)
        sound, lying = (dice(voxels(next(out.glob(f"{name}/*_seg*"))), truth) for name in ("sound", "lying"))
        said = " ".join(report(out, "lying")["warnings"])
        assert WAS_TURNED not in report(out, "sound")["warnings"], image.name
        results.append((sound, sound - lying < 0.03 and "orientation" in said, bool(said)))
        print(f"{image.name}: sound {sound:.2f}, lying {lying:.2f}. {said}")
    dices, recovered, warned = np.transpose(results)
    print(
        f"Mean Dice {dices.mean():.3f}. Of {len(dices)}, {recovered.sum():.0f} recovered, {warned.sum():.0f} warned of"
    )
    assert recovered.mean() > 0.6


def test_real_slabs_beyond_the_prostate_are_warned_of_and_seldom_changed(prostates, tmp_path):
    model, adapted = load_model(), []
    for image, label in prostates:
        held, scan = np.flatnonzero(voxels(label).any((0, 1))), nib.load(image)
        for slab in (range(held[0] - 1), range(held[-1] + 2, scan.shape[2])):
            if len(slab) >= 3:
                nib.save(scan.slicer[:, :, slab.start : slab.stop], tmp_path / "slab.nii")
                found = make_inferer("auto").infer(volume(tmp_path / "slab.nii", model), model).report.to_dict()
                assert found["warnings"], f"{label.name} {slab}"
                adapted.append(bool(found["adapted"]))
    print(f"Changed {sum(adapted)} of {len(adapted)}")
    assert np.mean(adapted) < 0.1


def test_the_anatomy_is_found_in_a_far_wider_field_of_view(source_site, segment, tmp_path):
    image, margins = voxels(scan_path(source_site)), ((90, 22), (20, 92), (0, 0))
    wide, truth = np.pad(image, margins, "edge"), np.pad(voxels(scan_path(source_site, kind="labels")), margins)
    wide[10:74, 100:164] = np.rot90(image)[..., [3, 8] * 6]  # a look-alike, on every slice
    path = save(tmp_path / "synthetic_00.nii.gz", wide)
    before, after = (segment(path, name, name) for name in ("no_adap", "auto"))
    assert dice(mask(before), truth) < 0.7 < 0.8 < dice(mask(after), truth)
    assert "cropped to the anatomy" in report(after)["changes"]


def test_a_header_that_turns_the_scan_around_is_overruled_and_warned_of(source_site, segment, tmp_path):
    scan = nib.load(scan_path(source_site))
    lying = save(tmp_path / "synthetic_00.nii.gz", np.asarray(scan.dataobj), np.diag([-1, -1, 1, 1]) @ scan.affine)
    clean, turned = segment(scan_path(source_site), "auto", "clean"), segment(lying, "auto")
    assert dice(mask(turned), mask(clean)) > 0.97
    assert ["orientation" in " ".join(report(out)["warnings"]) for out in (clean, turned)] == [False, True]


def opened(labels, *structures):
    case = make_inferer("no_adap")._open(Scan.of(volume_of(labels)), ThirdParty(Reader(int(labels.max()))))
    case.priors.update({k: Prior(structure, "model") for k, structure in enumerate(structures, 1)})
    return case


@pytest.mark.parametrize("change", [{"zoom": 0.8}, {"zoom": 1.2}, {"degrees": 30}, {"degrees": -30, "zoom": 1.2}])
@pytest.mark.parametrize("window", [None, (slice(4, 36), slice(9, 37))])
def test_a_candidates_mask_and_second_look_come_back_to_their_place(change, window, monkeypatch):
    monkeypatch.setattr(contrast, "as_a_whole", lambda part, _: part)  # this network reads raw values
    case, candidate = opened(ball((8, 16, 26), 6).astype(np.uint8)), Candidate(window, **change)
    ((probs, sighting),) = candidate.witness(case, 1, tuned=False).values()
    assert dice(probs.dense(whole(case.scan.shape)) > 0.5, ball((8, 16, 26), 6)) > 0.95
    assert np.divide(*(part.sum() for part in sighting.compare(case.source.masks[1]))) > 0.93


def test_each_layout_is_undone():
    labels = (ball((8, 10, 26), 5) | ball((4, 25, 8), 3))[:, :33].astype(np.uint8)
    case = opened(labels)
    assert len(set(layouts(case.scan))) == 8
    for layout in layouts(case.scan):
        restored = layout.restore(case.showing(layout.apply(case.scan)).source)
        assert np.array_equal(restored.masks[1].dense(whole(labels.shape)), labels)


def mended(probs, image, known, **tuning):
    auto, case = make_inferer("auto"), opened(np.ones(probs.shape, np.uint8), known)
    vars(auto.tuning).update({"widen": 0} | tuning)
    fused = Tally.of(probs.shape, index := np.flatnonzero(probs), probs.ravel()[index].astype(np.float32))
    search = Search(case, [1], auto.tuning, False, {1: Opinion(1, fused, sighted(probs > 0.5))})
    noisy = Scan.of(volume_of(1.0 + image + np.random.default_rng(0).normal(0, 0.1, image.shape)))
    return auto.mend(1, search, Appearance(noisy)).mask.dense(whole(probs.shape))


@pytest.mark.parametrize(
    ("one_piece", "sureness", "stays"), [(True, 1, False), (False, 0.7, True), (None, 1, True), (None, 0.7, False)]
)
def test_a_small_piece_stays_if_its_class_has_several_or_may_have_and_all_agree(one_piece, sureness, stays):
    large, small = ball((8, 12, 12), 6), ball((8, 30, 30), 3)
    result = mended(large + sureness * small, large | small, Structure(1, "a", one_piece=one_piece))
    assert result[large].mean() > 0.9
    assert result[small].any() == stays


def test_intensity_settles_what_the_candidates_dispute_and_adds_nothing_of_its_own():
    truth, twin, known = ball((8, 14, 14), 6), ball((8, 32, 32), 4), Structure(1, "a", one_piece=False)
    disputed = 0.45 * ball((8, 14, 14), 9) + 0.5 * ball((8, 14, 14), 5)
    without, result = (mended(disputed, truth | twin, known, appearance=weight) for weight in (0, 0.4))
    assert dice(result, truth) > dice(without, truth) + 0.1
    assert not result[twin].any()


def test_the_labelled_shapes_fill_a_doubtful_hole_and_trim_a_doubtful_leak():
    truth, hole, leak = ball((8, 20, 20), 7), ball((8, 20, 20), 3), ball((8, 20, 30), 3)
    probs = np.maximum(truth - 0.6 * hole, 0.65 * leak)
    known = Structure(1, "a", one_piece=True, sketches=[pack(sketch(truth))])
    without, result = (mended(probs, 0 * truth, known, shape=weight, appearance=0) for weight in (0, 0.4))
    assert without[leak].all() > without[hole].any()
    assert result[hole].all()
    assert result[leak & ~truth].mean() < 0.5


def test_a_mask_elsewhere_than_the_sources_forfeits_the_sources_quality():
    here, there = ball((8, 12, 12), 5), ball((8, 28, 28), 5)
    search = Search(case := opened(here.astype(np.uint8)), [1], Tuning(), tuned=False)
    for place, forfeit in ((here, 0), (there, case.quality(1))):
        assert search.merit(1, predicted(place).masks[1], 0.9) == pytest.approx(0.9 - forfeit)
    assert case.quality(1) > 0.8


@pytest.mark.parametrize(
    ("source", "centre", "said"), [(0.6, 8, []), (0.6, 4, [UNSETTLED]), (0.8, 4, []), (0.1, 8, [FROM_NOTHING])]
)
def test_the_sources_doubt_outlasts_a_better_quality_if_the_scan_cuts_the_structure(source, centre, said, monkeypatch):
    case = opened(ball((centre, 20, 20), 6).astype(np.uint8))
    monkeypatch.setattr(type(case), "quality", lambda *_: source)
    outcome = AutoInferer(stages=[]).segment(case)
    assert outcome.details.adapted
    assert outcome.warnings == said


def test_a_crop_keeps_a_piece_that_lies_beyond_it_unless_the_class_is_one_piece(monkeypatch):
    monkeypatch.setattr(contrast, "as_a_whole", lambda part, _: part)
    inside, outside = ball((8, 12, 12), 6), ball((8, 29, 29), 3)
    for one_piece, share in ((None, 1), (True, 0)):
        case = opened((inside | outside).astype(np.uint8), Structure(1, "a", one_piece=one_piece))
        (search := Search(case, [1], Tuning(), tuned=False)).run(Candidate((slice(0, 24), slice(0, 24))))
        fused = search.opinions[1].probs.dense(whole(inside.shape)) / search.opinions[1].weight
        assert (fused[inside].mean(), fused[outside].mean()) == pytest.approx((1, share), abs=0.2)


def test_tags_go_from_the_masks_slices_to_the_usual_length_as_trust_falls():
    stump = ball((8, 20, 20), 4) & (abs(np.arange(16) - 8) <= 1)[:, None, None]
    mask, scan = predicted(stump).masks[1], Scan.of(volume_of(stump))
    known = Structure(1, "a", 400, [np.log(400 * 2 * 7), 1, 1, 1], one_piece=True)  # seven slices of 2 mm

    def tagged(trust, votes=(), known=known, spot=None):
        tags, area = tags_and_area(mask, np.isin(np.arange(16), votes) * 1.0, trust, known, scan, spot)
        return np.flatnonzero(tags).tolist(), area

    assert tagged(1) == ([7, 8, 9], 400)
    assert tagged(0, votes=range(7, 14)) == ([*range(7, 14)], 400)
    assert tagged(0, spot=Spot(np.array([8.0, 40, 40]), 10))[0] == [*range(1, 8)]
    assert tagged(0, known=replace(known, one_piece=False))[0] == [7, 8, 9]
    assert tagged(1, known=replace(known, area_mm2=50))[1] == pytest.approx(4 * stump.sum() / 3), "never shrunk"


def test_the_statistics_gap_is_that_of_the_widest_layers():
    first = torch.nn.Sequential(torch.nn.BatchNorm2d(2), torch.nn.BatchNorm2d(4, eps=0))
    second = copy.deepcopy(first)
    second[0].running_mean += 9
    assert statistics_gap(first, second) == 0 == statistics_gap(Reader(1), Reader(1))
    second[1].running_mean += 2
    second[1].running_var *= 3
    assert statistics_gap(first, second) == pytest.approx(2**2 / (1 + 3) + np.log(3) ** 2 / 4)


def test_it_has_few_numbers_and_refuses_wrong_ones():
    assert len(fields(Tuning)) <= 15
    for wrong in (lambda: Tuning(gain="much"), lambda: Candidate(curve="pink"), lambda: Candidate(statistics=2)):
        with pytest.raises(InputError):
            wrong()


def test_views_and_contrasts_are_what_they_say():
    slices = 1 + torch.rand(2, 1, 9, 9, generator=torch.Generator().manual_seed(0), dtype=torch.float32)
    torch.testing.assert_close(View(degrees=90)(slices), slices.rot90(1, (2, 3)))
    wide = torch.from_numpy(ball((8, 20, 20), 6)[8:9, None, 8:33, 1:]).float()
    assert View(degrees=40, zoom=1.5)(wide).sum().item() == pytest.approx(1.5**2 * wide.sum().item(), rel=0.02)
    inside = contrast.body(slices)
    for curve, sign in ((contrast.brighter, 1), (contrast.darker, 1), (contrast.equalized, 1), (contrast.inverted, -1)):
        changed = curve(slices)[inside]
        assert torch.equal((sign * changed).argsort(), slices[inside].argsort())
        assert changed.mean().item() == pytest.approx(slices[inside].mean().item(), abs=1e-4)
    shaded = torch.linspace(1, 4, 200).expand(1, 1, 8, 200) * (1 + 0.5 * (torch.arange(200) % 2))
    shaded[..., 0, 0] = 0
    even = contrast.without_shading(shaded, (2, 2))
    assert (
        abs(even[..., 30:60].mean() - even[..., 140:170].mean())
        < 0.25 * (shaded[..., 140:170] - shaded[..., 30:60]).mean()
    )
