"""Where classes lie among each other: measured in labels, and held against a mask."""

import numpy as np
import pytest

from common.data.classes import Structure
from common.data.geometry import Slicing
from common.quality.places import Landmark, Spot
from common.training.survey import Extent, Labelled, surveyed

from ..scenes import ball, case_of, predicted, sighted

CENTRES = np.array([(5, 10, 10), (8, 10, 28), (10, 28, 16)])
PLAIN = [Structure(k, f"organ {k}") for k in (1, 2, 3)]


def label(centres, slicing=None):
    """Balls at these slices, rows and columns, in a file of 2 mm voxels that takes this slicing to lay out."""
    slicing, extents = slicing or Slicing((0, 1, 2), (1, 1, 1)), {}
    for k, centre in centres.items():
        flipped = np.flip(np.moveaxis(ball(centre, 3), 0, 2), tuple(np.flatnonzero(np.array(slicing.signs) < 0)))
        extents[k] = Extent.measure(flipped.transpose(np.argsort(slicing.axes)), np.diag([2.0, 2, 2, 1]))
    return Labelled(extents, slicing, complete=True)


@pytest.mark.parametrize("seed", range(4))
def test_places_depend_on_no_files_origin_or_layout_or_missing_class(seed):
    rng, labels = np.random.default_rng(seed), []
    for held in ((1, 2, 3), (1, 2), (2, 3), (3,)):
        slicing = Slicing(tuple(rng.permutation(3).tolist()), tuple(rng.choice([-1, 1], 3).tolist()))
        shift = rng.integers(-1, 2, 3) * [1, 5, 5]
        labels.append(label({k: CENTRES[k - 1] + shift for k in held}, slicing))
    found = surveyed(PLAIN, labels)
    np.testing.assert_allclose([s.place for s in found], 2 * (CENTRES - CENTRES.mean(0)), atol=0.06)
    assert [s.place_std for s in found] == [0, 0, 0]


def test_a_lone_class_has_no_place():
    assert surveyed(PLAIN, [label({1: CENTRES[0]})])[0].place is None


def qualities(known, centres):
    masks = [ball(centre, 3) for centre in centres]
    looks = {k: sighted(mask) for k, mask in enumerate(masks, 1)}
    verdict = case_of(sum(masks), *known).judge.verdict(predicted(*masks).masks, looks)
    return np.array([found.quality for found in verdict.classes.values()])


def test_a_class_out_of_place_loses_quality_and_the_others_do_not():
    known = surveyed(PLAIN, [label(dict(enumerate(CENTRES, 1)))])
    usual = qualities(known, CENTRES)
    np.testing.assert_allclose(qualities(known, CENTRES + np.array([1, 4, 6])), usual)
    *others, astray = qualities(known, [*CENTRES[:2], (4, 6, 19)]) - usual
    assert others == pytest.approx([0, 0])
    assert astray < -0.02


def test_a_class_that_may_be_anywhere_loses_far_less():
    losses = []
    for seen in ([(10, 28, 6), (4, 34, 34), (12, 4, 19), (4, 20, 19)], [CENTRES[2]]):
        known = surveyed(PLAIN, [label({1: CENTRES[0], 2: CENTRES[1], 3: centre}) for centre in seen])
        losses.append((qualities(known, CENTRES) - qualities(known, [*CENTRES[:2], (4, 6, 19)]))[2])
    assert losses[0] < losses[1] / 4


def test_one_wrong_landmark_does_not_move_a_spot():
    usual = np.array([[0.0, 50, 0], [0, 0, 50], [50, 0, 0]])
    others = [Landmark(place + shift, place, 5, 0.8) for place, shift in zip(usual, (7, 7, 90), strict=True)]
    np.testing.assert_allclose(Spot.of(Structure(1, "a", place=[1, 2, 3]), others).centre, [8, 9, 10])
