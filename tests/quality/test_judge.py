"""Each piece of evidence against a known answer, and what the judge makes of them."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from common import InputError, make_inferer
from common.data.classes import Structure
from common.data.geometry import Slicing
from common.data.sketches import overlaps, pack, sketch, unpack
from common.data.tally import Tally
from common.quality import calibration
from common.quality.doubts import reasons
from common.quality.evidence import Evidence, measure
from common.shape import log_size, sections, whole
from common.training.survey import Extent, Labelled, surveyed

from ..scenes import ball, case_of, predicted, sighted

BALL = ball((8, 20, 20), 7)
SIZE = log_size(sections(BALL), (2, 2, 2)).tolist()
KNOWN = Structure(1, "ball", 400, SIZE, [0.2] * 4, one_piece=True, sketches=[pack(sketch(BALL))] * 3)


def evidence(mask, image=BALL, seen=None):
    return measure(predicted(mask).masks[1], sighted(mask if seen is None else seen), KNOWN, case_of(image).scan)


def test_agreement_is_the_dice_with_the_second_look():
    other = np.roll(BALL, 3, 1)
    assert evidence(BALL, seen=other).agreement == pytest.approx((BALL & other).sum() / BALL.sum())


def test_an_outline_on_an_edge_scores_more_than_one_beside_it():
    noise = np.random.default_rng(0).normal(0, 0.05, BALL.shape)
    assert evidence(BALL, BALL + noise).edges > 1.5
    assert evidence(BALL, noise).edges == pytest.approx(1, abs=0.1)
    assert evidence(BALL, ball((8, 20, 20), 10) + noise).edges < 0.8


def test_shape_ignores_place_and_size_and_size_does_not():
    small, hollow = ball((8, 12, 27), 5), BALL & ~ball((8, 20, 20), 5)
    assert (evidence(BALL).shape, evidence(BALL).size) == pytest.approx((1, 0))
    assert evidence(small).shape > 0.93 > 0.7 > evidence(hollow).shape
    assert evidence(small).size > 2


@pytest.mark.parametrize("seed", range(6))
def test_a_stored_shape_lies_as_the_model_sees_its_scans(seed):
    rng, seen = np.random.default_rng(seed), np.zeros((20, 20, 20), bool)
    seen[2:18, 2:6, 2:9] = seen[2:6, 2:15, 2:5] = True  # slices, rows and columns
    slicing = Slicing(tuple(rng.permutation(3).tolist()), tuple(rng.choice([-1, 1], 3).tolist()))
    flipped = np.flip(np.moveaxis(seen, 0, 2), tuple(np.flatnonzero(np.array(slicing.signs) < 0)))
    stored = flipped.transpose(np.argsort(slicing.axes)).copy()
    (kept,) = surveyed([KNOWN], [Labelled({1: Extent.measure(stored, np.eye(4))}, slicing, True)])[0].sketches
    assert overlaps(unpack((kept,)), [sketch(seen).ravel()]).item() > 0.98


@pytest.mark.parametrize("name", json.loads(Path(calibration.__file__).with_suffix(".json").read_text()))
def test_every_calibration_rises_with_each_kind_of_evidence(name):
    for unknown in ({}, {"shape": None}, {"shape": None, "size": None}):
        fair = replace(Evidence(0.85, 1.1, 1.5, 0.75, 1), **unknown)
        for key, better in {"agreement": 0.95, "edges": 1.3, "size": 0.5, "shape": 0.9, "place": 0.5}.items():
            if key not in unknown:
                gain = calibration.estimate(replace(fair, **{key: better}), name) - calibration.estimate(fair, name)
                assert gain > 0 or (gain == 0 and name != "all")


def test_an_unknown_calibration_is_refused():
    with pytest.raises(InputError, match="calibration must be one of"):
        type(make_inferer("no_adap"))(calibration="mine")


def test_a_doubt_says_why_and_on_which_slices():
    unsteady, judge = BALL.copy(), case_of(BALL, KNOWN).judge
    unsteady[9:12] = np.roll(unsteady[9:12], 15, 1)
    unsteady[9:12, 30:] = True
    verdict = judge.verdict(predicted(BALL).masks, {1: sighted(unsteady)})
    assert verdict.warnings == [
        "Check this mask: the outline of ball moves when the scan is turned a little (see slices 9 to 11)."
    ]
    speck = predicted(ball((8, 20, 20), 1.5)).masks[1]
    assert reasons(Evidence(0.95, 1.3, 9, 0.8), speck, KNOWN, judge.scan, "all") == ["is much smaller than usual"]
    assert "unusual place" in reasons(Evidence(0.95, 1.3, 1, 0.8, place=3), speck, KNOWN, judge.scan, "all")[0]
    assert judge.verdict(predicted(BALL).masks, {1: sighted(BALL)}).warnings == []


@pytest.mark.parametrize("seed", range(4))
def test_tallies_add_as_dense_arrays_do(seed):
    rng, shape = np.random.default_rng(seed), (3, 4, 5)
    parts = [(rng.integers(0, 60, n), rng.random(n, np.float32)) for n in (0, 30, 90)]
    total = Tally.of(shape, *parts[0]) + Tally.of(shape, *parts[1]) * 2 + Tally.of(shape, *parts[2])
    expected = sum(w * np.bincount(*part, 60) for w, part in zip((1, 2, 1), parts, strict=True)).reshape(shape)
    np.testing.assert_allclose(total.dense(whole(shape)), expected, rtol=1e-5)
    np.testing.assert_allclose(total.per_slice(), expected.sum((1, 2)), rtol=1e-5)
