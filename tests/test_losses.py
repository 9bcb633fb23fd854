import math

import pytest
import torch
from scipy.stats import entropy

from common import MomentPenalty, RatioKL, Targets, WeightedEntropy

PRIOR = torch.tensor([0.7, 0.1, 0.2], dtype=torch.float64)
TERMS = [WeightedEntropy(), RatioKL(), MomentPenalty("centroid"), MomentPenalty("distance_to_centroid", tolerance=0.1)]


def targets(present=((1, 1, 1), (1, 0, 1)), moments=((0, 0), (1, 2), (3, 1))):
    moments = torch.tensor(moments, dtype=torch.float64)
    return Targets(PRIOR, torch.tensor(present).bool(), {"centroid": moments, "distance_to_centroid": moments})


def square(size, start, width):
    """One slice whose class 1 is a square."""
    probs = torch.zeros(1, 3, size, size, dtype=torch.float64)
    probs[0, 1, start : start + width, start : start + width] = 1
    probs[:, 0] = 1 - probs[:, 1]
    return probs


@pytest.mark.parametrize("term", TERMS, ids=repr)
def test_every_term_is_a_differentiable_scalar(term):
    logits = torch.randn(2, 3, 5, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert term(logits.softmax(1), targets()).shape == ()
    assert term(logits.softmax(1), targets()) > 0
    assert torch.autograd.gradcheck(lambda x: 1e3 * term(x.softmax(1), targets()), logits.requires_grad_())


@pytest.mark.parametrize("term", TERMS, ids=repr)
def test_every_term_survives_a_certain_prediction_of_nothing(term):
    logits = torch.tensor([500.0, -500, -500])[:, None, None].repeat(2, 1, 4, 4).requires_grad_()
    term(logits.softmax(1), targets()).backward()
    assert logits.grad.isfinite().all()


def test_entropy_weights_are_inverse_ratios_that_sum_to_one():
    pixel, weights = [0.5, 0.3, 0.2], [1 / 0.7, 10, 5]
    expected = -sum(w * p * math.log(p) for w, p in zip(weights, pixel, strict=True)) / sum(weights)
    assert WeightedEntropy()(torch.tensor(pixel)[:, None, None].expand(2, 3, 4, 4), targets()) == pytest.approx(
        expected
    )


def test_neither_an_absent_class_nor_a_speck_takes_over_the_entropy():
    probs = torch.tensor([0.5, 0.2, 0.2, 0.05, 0.05])[:, None, None].expand(1, 5, 4, 4)
    entropies, prior = -probs[0, :, 0, 0] * probs[0, :, 0, 0].log(), torch.tensor([0.8, 0.1, 0.1, 1e-6, 1e-6])
    weights = torch.tensor([1.25, 10, 10, 100, 1.25])
    found = WeightedEntropy()(probs, Targets(prior, torch.ones(1, 5, dtype=torch.bool), absent=(4,)))
    assert found == pytest.approx(float((weights * entropies).sum() / weights[:4].sum()))


def test_kl_agrees_with_scipy_and_the_background_takes_an_absent_class():
    pixel = [0.5, 0.3, 0.2]
    expected = (entropy(pixel, [0.7, 0.1, 0.2]) + entropy(pixel, [0.8, 1e-3, 0.2]) - math.log(1.001)) / 2
    assert RatioKL()(torch.tensor(pixel)[:, None, None].expand(2, 3, 4, 4), targets()) == pytest.approx(expected)


def test_the_penalty_is_lambda_times_the_squared_distance_on_the_papers_grid():
    expected = targets([(1, 1, 0)], [(0, 0), (107, 108), (0, 0)])
    assert MomentPenalty("centroid")(square(256, 100, 9), expected) == pytest.approx(1e-4 * (3**2 + 4**2))


def test_the_penalty_is_the_same_on_any_grid():
    values = [
        MomentPenalty("centroid")(square(16 * n, 2 * n, 4 * n), targets([(1, 1, 0)], [(8 * n - 0.5,) * 2] * 3))
        for n in (4, 24)
    ]
    assert values[0] == pytest.approx(values[1])


def test_the_tolerance_is_a_true_band():
    band = 0.1 * math.sqrt(0.1 * 256**2 / math.pi)
    penalty, probs = MomentPenalty("centroid", weight=1, tolerance=0.1), square(256, 100, 9)
    assert penalty(probs, targets([(1, 1, 0)], [(104 + band - 0.01, 104 - band + 0.01)] * 3)) == 0
    assert penalty(probs, targets([(1, 1, 0)], [(104 + band + 2, 104)] * 3)) == pytest.approx(4, rel=1e-4)


def test_the_penalty_is_off_for_an_absent_class_and_for_one_without_a_target():
    probs = square(32, 2, 4)
    assert MomentPenalty("centroid")(probs, targets([(1, 0, 0)])) == 0
    assert MomentPenalty("centroid")(probs, targets([(1, 1, 1)], [(math.nan,) * 2] * 3)) == 0
