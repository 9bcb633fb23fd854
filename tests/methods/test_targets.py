from dataclasses import replace

import numpy as np
import pytest

from common.data.classes import Structure
from common.methods.targets import estimate_tags, find_targets
from common.shape import log_size, sections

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
    whole, glimpsed = (find_targets(predicted(m), case_of(m, known), tagged=True)[1] for m in (organ, tip))
    assert whole.priors["ball"] == replace(glimpsed.priors["ball"], area_mm2=400, source="model")
    assert (glimpsed.priors["ball"].area_mm2, glimpsed.priors["ball"].source) == (4 * tip[0].sum(), "prediction")
