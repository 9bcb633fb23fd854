import pytest
import torch

from common.data.geometry import neighbours
from common.training import intensities
from common.training.augmentation import RECIPES, affine


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def labels():
    labels = torch.zeros(32, 1, 48, 64)
    labels[..., 10:30, 20:35] = 2
    return labels


@pytest.mark.parametrize("bend", [0, 0.1])
def test_images_and_labels_move_together(bend, labels):
    images, moved = affine(labels[:, :, None].repeat(1, 2, 3, 1, 1), labels, bend=bend)
    assert moved.unique().tolist() == [0, 2]
    assert (moved != labels).flatten(1).any(1).all()
    assert ((images > 1) == (moved > 1)[:, :, None]).float().mean() > 0.999


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_keeps_the_shapes_and_its_input(name, labels):
    images = torch.randn(32, 2, 3, 48, 64)
    original = images.clone()
    for augment in (RECIPES[name].source, RECIPES[name].later):
        changed, moved = augment(images, labels)
        assert (changed.shape, moved.shape) == (images.shape, labels.shape)
        assert changed.isfinite().all()
    assert torch.equal(images, original)


@pytest.mark.parametrize("name", ["bias_field", "local_coil", "intensity_curve", "inversion", "random_convolution"])
def test_neighbouring_slices_are_changed_alike_and_stacks_differently(name):
    changed = getattr(intensities, name)(4 * torch.rand(1, 1, 16, 16).repeat(4, 3, 1, 1))
    torch.testing.assert_close(changed[:, 0], changed[:, 2])
    assert not torch.allclose(changed[0], changed[1], atol=0.01)


def test_a_curve_keeps_the_order_and_the_range_and_an_inversion_turns_the_body_over():
    ramp = torch.linspace(-1, 3, 64).view(1, 1, 8, 8).repeat(4, 1, 1, 1)
    curved = intensities.intensity_curve(ramp).flatten(1)
    assert (curved.diff() > 0).all()
    torch.testing.assert_close(curved[:, [0, -1]], torch.tensor([[-1.0, 3]] * 4))
    inverted = intensities.inversion(ramp).flatten(1)
    assert (inverted[:, 0] == -1).all()
    assert (inverted[:, 16:].diff() < 0).all()


def test_suppression_darkens_bright_tissue_and_spares_a_structure():
    images, structures = torch.zeros(8, 1, 16, 32), torch.zeros(8, 1, 16, 32)
    images[..., 4:12, :], structures[..., :16] = 1, 1
    changed = intensities.suppression(images, structures)
    assert (changed[..., 8, 5] > changed[..., 8, 25] + 0.1).all()


def test_neighbours_lie_a_distance_in_mm_away_and_stop_at_the_ends():
    assert neighbours(torch.tensor([0, 3]), 5, context=4, thickness=2).tolist() == [[0, 0, 2], [1, 3, 4]]
    assert neighbours(torch.tensor([3]), 5, context=4, thickness=12).tolist() == [[2, 3, 4]]
    assert neighbours(torch.tensor([3]), 5, context=0, thickness=2).tolist() == [[3]]
