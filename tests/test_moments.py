import math

import numpy as np
import pytest
import torch
from skimage import measure

from common.moments import centroid, class_ratio, distance_to_centroid

ALL = [class_ratio, centroid, distance_to_centroid]


@pytest.mark.parametrize("seed", range(5))
def test_soft_masks_agree_with_scikit_image(seed):
    rng = np.random.default_rng(seed)
    image = rng.random(rng.integers(5, 40, 2)) ** 4
    central, masks = measure.moments_central(image, order=2), torch.from_numpy(image)
    np.testing.assert_allclose(class_ratio(masks), measure.moments(image)[0, 0] / image.size)
    np.testing.assert_allclose(centroid(masks), measure.centroid(image), rtol=1e-5)
    expected = np.sqrt([central[2, 0] / central[0, 0], central[0, 2] / central[0, 0]])
    np.testing.assert_allclose(distance_to_centroid(masks), expected, rtol=1e-5)


def test_a_rectangle_has_the_moments_of_a_discrete_uniform_distribution():
    masks = torch.zeros(2, 3, 20, 30)
    masks[1, 2, 4:10, 10:25] = 1
    assert class_ratio(masks)[1, 2] == pytest.approx(6 * 15 / 600)
    assert centroid(masks)[1, 2].tolist() == pytest.approx([6.5, 17])
    spreads = [math.sqrt((n**2 - 1) / 12) for n in (6, 15)]
    assert distance_to_centroid(masks)[1, 2].tolist() == pytest.approx(spreads)


@pytest.mark.parametrize("moment", ALL)
def test_gradcheck(moment):
    masks = torch.rand(2, 2, 5, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(moment, masks.requires_grad_())


@pytest.mark.parametrize("moment", ALL)
def test_an_absent_class_has_finite_values_and_gradients(moment):
    masks = torch.zeros(1, 8, 8, requires_grad=True)
    moment(masks).sum().backward()
    assert moment(masks).isfinite().all()
    assert masks.grad.isfinite().all()


def test_bfloat16_masks_are_measured_in_float32():
    masks = torch.zeros(384, 384, dtype=torch.bfloat16)
    masks[301:304, 301:304] = 1  # 301 and 303 are not bfloat16 numbers
    assert distance_to_centroid(masks).tolist() == pytest.approx([math.sqrt(2 / 3)] * 2, rel=1e-4)
