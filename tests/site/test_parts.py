"""The loss, the trust in a mask, and the draw of an epoch's scans."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from common.data.classes import Classes, Structure
from common.site.course import PLACES, draw
from common.site.lessons import trust_among
from common.site.loss import trusted_loss
from common.training.losses import members_of

TWO = Classes(structures=[Structure(1, "a"), Structure(2, "b")])
NESTED = Classes(structures=[Structure(1, "a", holds=[2]), Structure(2, "b")], overlapping=True)


def loss_of(logits, labels, trust, classes=TWO):
    members = members_of(classes).expand(len(logits), -1, -1).to(logits)
    return trusted_loss(logits, labels, members, logits.new_tensor(trust), overlapping=classes.overlapping)


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(2, 3, 5, 6, generator=generator, dtype=torch.float64, requires_grad=True)
    return logits, torch.randint(3, (2, 1, 5, 6), generator=generator)


def soft_dice(probs, truth):
    return ((2 * (probs * truth).sum((0, 2, 3)) + 1) / ((probs + truth).sum((0, 2, 3)) + 1)).mean()


def test_with_full_trust_it_is_cross_entropy_plus_dice(batch):
    logits, labels = batch
    dice = soft_dice(logits.softmax(1)[:, 1:], torch.cat([labels == 1, labels == 2], 1))
    torch.testing.assert_close(loss_of(logits, labels, [[1, 1]] * 2), F.cross_entropy(logits, labels[:, 0]) + 1 - dice)
    logits, truth = logits[:, 1:], torch.cat([labels > 0, labels == 2], 1).double()
    expected = F.binary_cross_entropy(logits.sigmoid(), truth) + 1 - soft_dice(logits.sigmoid(), truth)
    torch.testing.assert_close(loss_of(logits, labels, [[1, 1]] * 2, NESTED), expected)


def test_unlabelled_voxels_and_untrusted_windows_teach_nothing(batch):
    logits, labels = batch
    labels[0, 0, :2] = 3
    (gradient,) = torch.autograd.grad(loss_of(logits, labels, [[1, 0.5], [0, 0]]), logits)
    assert not gradient[1].any()
    assert not gradient[0, :, :2].any()
    assert gradient[0, :, 2:].all()
    assert torch.autograd.gradcheck(lambda x: loss_of(x, labels, [[1, 0.5], [0.2, 0.7]]), logits)


def test_an_organ_that_the_teacher_missed_is_not_punished():
    logits, nothing = torch.tensor([0.0, -9, 9]).view(1, 3, 1, 1), torch.zeros(1, 1, 1, 1)
    assert loss_of(logits, nothing, [[1, 0]]) < 1e-3 < 9 < loss_of(logits, nothing, [[1, 1]])


def notes(quality, size=10.0, cut_off=False):
    return {"quality": [quality, None], "size": [size, None], "cut_off": [cut_off, False]}


def test_trust_falls_with_quality_and_with_a_size_that_is_odd_for_the_site():
    usual = [notes(0.9)] * 9
    others = [notes(0.75), notes(0.2), notes(0.0, None), notes(0.9, 10.3), notes(0.9, 9), notes(0.9, 9, cut_off=True)]
    trust = trust_among(usual + others)
    np.testing.assert_allclose(trust[8:, 0], [1, 1 / math.e, 0, 0, 0.5, 0, 1], atol=0.01)
    np.testing.assert_allclose(trust[:, 1], trust[:, 0])  # of an absent class


@pytest.mark.parametrize("seed", range(10))
def test_each_scan_is_drawn_as_often_as_its_share_to_within_one(seed):
    torch.manual_seed(seed)
    shares = torch.rand(3 + 5 * seed) * (torch.arange(3 + 5 * seed) % 3 > 0)
    counts = torch.bincount(torch.tensor(draw(shares)), minlength=len(shares))
    assert (counts - PLACES * shares / shares.sum()).abs().max() < 1
    assert not counts[shares == 0].any()
