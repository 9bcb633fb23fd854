"""A model of 105 classes, most of which are not in the scan."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from monai.inferers import SlidingWindowInferer

from common import ThirdParty, make_inferer
from common.data.classes import Structure
from common.quality.evidence import size_deviations
from common.shape import log_size, sections, whole

from ..scenes import Reader, ball, case_of, organs, predicted, sighted, volume_of

SIZE = log_size(sections(ball((8, 20, 20), 4)), (2, 2, 2)).tolist()
KNOWN = Structure(1, "", 130, SIZE, [0.2] * 4, one_piece=True, always=True)
MEASURED = {key: value for key, value in asdict(KNOWN).items() if key not in ("code", "name", "holds")}


def run(method, labels, **settings):
    model = ThirdParty(Reader(105), inferer=SlidingWindowInferer((48, 48, 16)))
    result = (make_inferer(method, **settings) if isinstance(method, str) else method).infer(volume_of(labels), model)
    found = np.zeros_like(labels)
    for k, mask in result.prediction.masks.items():
        mask.paint(found, whole(labels.shape), k)
    return found, json.loads(json.dumps(result.report.to_dict())), result


@pytest.mark.parametrize("priors", [None, dict.fromkeys(range(1, 106), MEASURED)], ids=["no priors", "priors"])
@pytest.mark.parametrize("method", ["no_adap", "auto"])
def test_a_perfect_mask_of_40_is_trusted_and_the_absent_raise_no_alarm(method, priors):
    labels = organs(40)[5:]  # which cuts 25 of them off
    found, report, _ = run(method, labels, priors=priors)
    assert np.array_equal(found, labels)
    assert report["quality"] > 0.8
    assert report["warnings"] == []
    assert [entry["state"] for entry in report["classes"].values()] == ["cut_off"] * 25 + ["present"] * 15 + [
        "absent"
    ] * 65
    assert report["classes"]["class 105"]["quality"] is None


def test_a_perfect_rib_stays_perfect_while_another_class_is_adapted():
    labels = organs(3)
    labels[20, 30:32, 4:60] = labels[14, 4:60, 40] = 4
    doubtful = {3: MEASURED | {"log_size_mean": [SIZE[0] + 0.7, *SIZE[1:]]}}
    auto = make_inferer("auto", priors=doubtful)
    auto.tuning.settled = 1
    found, _, _ = run(auto, labels)
    assert np.array_equal(found == 4, labels == 4)


def test_a_rib_comes_through_every_step_of_auto_unharmed():
    labels = np.zeros((24, 64, 64), np.uint8)
    labels[12, 30:32, 6:58] = labels[5:7, 6:58, 40] = 1
    auto = make_inferer("auto")
    auto.tuning.settled = 1
    result = auto.infer(volume_of(labels), ThirdParty(Reader(1)))
    assert np.array_equal(result.prediction.masks[1].dense(whole(labels.shape)), labels)


def test_a_predictions_size_follows_the_anatomy_and_not_the_classes():
    for count in (4, 40):
        assert run("no_adap", organs(count))[2].prediction.size < 0.02 * 105 * organs(count).size


def verdict(masks, structures, glimpsed=False):
    look = {k: sighted(ball((8, 8, 8), 6) if glimpsed and not mask.any() else mask) for k, mask in enumerate(masks, 1)}
    return case_of(masks[0], *structures).judge.verdict(predicted(*masks).masks, look)


@pytest.mark.parametrize(
    ("always", "centre", "glimpsed", "missed"),
    [(True, 8, 0, True), (False, 8, 0, False), (True, 0, 0, False), (False, 8, 5, True)],
    ids=["always there", "a lesion", "a partial scan", "seen in the second view"],
)
def test_an_absent_class_counts_only_with_a_reason_to_expect_it(always, centre, glimpsed, missed):
    seen = ball((centre, 20, 20), 4)
    result = verdict([seen, seen & False], [Structure(1, "a"), Structure(2, "b", always=always)], glimpsed)
    assert result.classes["a"].quality > 0.9
    assert (result.quality, result.warnings) == (
        result.classes["a"].quality / (1 + missed),
        ["No b was found."] * missed,
    )


def test_an_empty_mask_scores_nothing_with_one_warning():
    result = verdict([np.zeros((16, 40, 40), bool)] * 15, [Structure(k, str(k)) for k in range(1, 16)])
    assert (result.quality, len(result.warnings)) == (0, 1)


def test_half_an_organ_is_plausible_only_at_the_edge_of_the_scan():
    at_edge = ball((-1, 20, 20), 4)
    scan = case_of(at_edge).scan
    edge, middle = (predicted(m).regions[1].mask for m in (at_edge, np.roll(at_edge, 6, 0)))
    assert size_deviations(edge, KNOWN, scan)[:2].tolist() == [0, 0]
    assert size_deviations(middle, KNOWN, scan)[:2].max() < -3
