from dataclasses import replace

import numpy as np
import pytest
import torch

from common import MomentPenalty, RatioKL, Targets, WeightedEntropy
from common.data.classes import Structure
from common.engine.scan import Request
from common.methods.pieces import drop_pieces
from common.methods.targets import estimate_tags, find_targets
from common.shape import log_size, sections, whole

from ..scenes import ball, case_of, predicted


def test_a_stray_blob_does_not_tag_its_slice_and_an_unseen_class_is_absent():
    mask = np.zeros((10, 20, 20), bool)
    mask[2:6, 5:13, 5:13] = mask[8, :5, :5] = True
    case = case_of(mask, Structure(1, "seen", 240), Structure(2, "unseen", 160))
    targets, details = find_targets(predicted(mask, mask & False), case, tagged=True)
    assert targets.present[:, 1].nonzero().flatten().tolist() == [2, 3, 4, 5]
    assert not targets.present[:, 2].any()
    assert (targets.absent, list(details.priors)) == ((2,), ["seen"])
    assert targets.prior[:2].tolist() == pytest.approx([0.85, 0.15]), "an absent class takes none of the slice"


def test_a_short_gap_is_filled_and_a_long_one_is_not():
    areas = np.zeros(30)
    areas[[1, 2, 4, 5, 25, 26]] = 64
    assert np.flatnonzero(estimate_tags(areas, 60)).tolist() == [1, 2, 3, 4, 5, 25, 26]


def test_the_tip_of_an_organ_is_not_pulled_to_the_whole_organs_area():
    organ, tip = ball((8, 20, 20), 7), ball((-5, 20, 20), 7)
    known = Structure(1, "ball", 400, log_size_mean=log_size(sections(organ), (2, 2, 2)).tolist())
    usual, glimpsed = (find_targets(predicted(m), case_of(m, known), tagged=True)[1] for m in (organ, tip))
    assert usual.priors["ball"] == replace(glimpsed.priors["ball"], area_mm2=400, source="model")
    assert (glimpsed.priors["ball"].area_mm2, glimpsed.priors["ball"].source) == (4 * tip[0].sum(), "prediction")


def test_tags_that_reach_beyond_the_mask_raise_its_area():
    mask = np.zeros((10, 20, 20), bool)
    mask[3:7, 5:10, 5:10] = True
    case = case_of(mask)
    for slices, area in ((4, 100), (6, 225)):
        origin = replace(case.scan.origin, request=Request(tags={1: np.isin(range(10), range(3, 3 + slices))}))
        case.runner.scan = replace(case.scan, origin=origin)
        assert find_targets(predicted(mask), case, tagged=True)[1].priors["ball"].area_mm2 == area


def test_pieces_go_where_they_contradict_the_tags_or_the_centroid_and_a_pair_stays():
    left, right, beside, above = (ball((z, y, 20), r) for z, y, r in ((6, 10, 4), (6, 30, 4), (6, 21, 2), (14, 10, 2)))
    present = torch.tensor([[True, bool(held)] for held in left.any((1, 2))])

    def kept(mask, row, pixels):
        prior, moments = torch.tensor([1 - pixels / 1600, pixels / 1600]), torch.tensor([[0.0, 0], [row, 20]])
        targets = Targets(prior, present, {"centroid": moments})
        result = drop_pieces(predicted(mask), [WeightedEntropy(), RatioKL(), MomentPenalty("centroid")], targets, 1)
        return result.masks[1].dense(whole(mask.shape))

    assert np.array_equal(kept(left | beside | above, 10, 30), left)
    assert np.array_equal(kept(left | right, 20, 60), left | right)
