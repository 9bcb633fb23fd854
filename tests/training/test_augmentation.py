import pytest
import torch

from common.training.augmentation import AUGMENTATIONS, intensity_curve


@pytest.mark.parametrize("name", AUGMENTATIONS)
def test_images_and_labels_move_together(name):
    torch.manual_seed(0)
    labels = torch.zeros(32, 1, 48, 64)
    labels[..., 10:30, 20:35] = 2
    images, moved = AUGMENTATIONS[name](labels.clone(), labels)
    assert moved.unique().tolist() == [0, 2]
    assert (moved != labels).flatten(1).any(1).all()
    assert all(
        torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1] > 0.8 for a, b in zip(images, moved, strict=True)
    )


def test_an_intensity_curve_keeps_the_order_and_the_range():
    torch.manual_seed(0)
    ramp = torch.linspace(-1, 3, 64).view(1, 1, 8, 8).repeat(4, 1, 1, 1)
    curved = intensity_curve(ramp).flatten(1)
    assert (curved.diff() > 0).all()
    torch.testing.assert_close(curved[:, [0, -1]], torch.tensor([[-1.0, 3]] * 4))
    assert not torch.allclose(curved, ramp.flatten(1), atol=0.1)
