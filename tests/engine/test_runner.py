"""The runner and the way back, against dense answers from MONAI and SciPy."""

import numpy as np
import pytest
import torch
from monai.inferers import SliceInferer, SlidingWindowInferer
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import nn

from common import SourceInferer, ThirdParty
from common.data.placement import Placement
from common.data.resampling import resample, resized
from common.engine import collect, tiles
from common.engine.runner import Runner
from common.engine.scan import Scan
from common.models import restoration
from common.shape import whole


@pytest.fixture
def cramped(monkeypatch):
    """The limits of a huge scan, for a small one: thin slabs, a plane in parts, and only likely classes kept."""
    monkeypatch.setattr(tiles, "SLAB_VALUES", 1000)
    monkeypatch.setattr(collect, "SMALL", 0)
    monkeypatch.setattr(restoration, "SLAB_VOXELS", 2000)
    return lambda: [monkeypatch.setattr(tiles, name, 4000) for name in ("SUMS_BYTES", "SUMS_BYTES_PER_CLASS")]


@pytest.mark.parametrize("seed", range(12))
def test_any_window_gives_monais_logits(seed, monkeypatch):
    rng, flat = np.random.default_rng(seed), seed % 3 == 0
    torch.manual_seed(seed)
    if seed % 2:
        for name, value in {"SLAB_VALUES": 1500, "SUMS_BYTES": 900, "SUMS_BYTES_PER_CLASS": 200}.items():
            monkeypatch.setattr(tiles, name, value)
    network = (nn.Conv2d if flat else nn.Conv3d)(2, 3, 3, padding=1)
    settings = {"overlap": rng.uniform(0, 0.7), "mode": rng.choice(["constant", "gaussian"]), "sw_batch_size": 3}
    size = rng.integers(4, 16, 3 - flat).tolist()
    settings |= {"roi_size": size, "padding_mode": rng.choice(["constant", "replicate"])}
    inferer = SliceInferer(2, **settings) if flat else SlidingWindowInferer(**settings)
    volume = torch.randn(1, 2, *rng.integers(6, 24, 3))
    with torch.no_grad():
        expected = inferer(volume, network).softmax(1)
    torch.testing.assert_close(SourceInferer()(volume, ThirdParty(network, inferer=inferer)).as_tensor(), expected)


class Given(nn.Conv3d):
    """Its input is its logits."""

    def forward(self, x):
        return x


def blobs(rng, classes, shape):
    """Steep logits, so that a class is impossible one voxel beyond its edge."""
    fields = ndimage.gaussian_filter(rng.normal(size=(classes, *shape)), (0, 3, 3, 3))
    fields[0] += fields.std()
    return torch.from_numpy(40 * fields / fields.std()).float()


@pytest.mark.parametrize("as_logits", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_the_restored_mask_is_that_of_the_dense_logits(seed, as_logits, cramped, monkeypatch):
    monkeypatch.setattr(collect, "CROWD", 6)
    rng = np.random.default_rng(seed)
    logits, shape = blobs(rng, 6, (20, 24, 16)), tuple(rng.integers(12, 50, 3).tolist())
    prediction = SourceInferer().infer(logits[None], Given(1, 1, 1)).prediction
    assert prediction.size < 0.5 * logits[1:].numel()
    to_grid = resized(whole(shape), logits.shape[1:])
    placement = Placement(
        shape=shape, affine=np.eye(4), grid=(20, 24, 16), to_grid=to_grid, across=2, kept=whole(shape)
    )
    found = restoration.Restoration(prediction, placement, as_logits).mask(range(6), [])
    dense = torch.nn.functional.interpolate((logits if as_logits else logits.softmax(0))[None], shape, mode="trilinear")
    assert (found == dense[0].argmax(0).numpy()).mean() > 0.9995


def test_noise_in_a_huge_scan_keeps_its_mask_and_at_most_one_class_a_voxel(cramped):
    cramped()
    logits = torch.randn(1, 30, 20, 20, 12, generator=torch.Generator().manual_seed(0))
    model = ThirdParty(Given(1, 1, 1), inferer=SlidingWindowInferer(8))
    prediction = SourceInferer().infer(logits, model).prediction
    assert prediction.size <= 20 * 20 * 12
    assert torch.equal(SourceInferer()(logits, model).as_tensor().argmax(1), logits.argmax(1))


@pytest.mark.parametrize("seed", range(8))
def test_resampling_agrees_with_scipy_on_parallel_and_oblique_grids(seed):
    rng = np.random.default_rng(seed)
    turn = Rotation.random(random_state=seed).as_matrix() if seed % 2 else np.eye(3)[rng.permutation(3)]
    matrix = from_matvec(turn * rng.uniform(0.4, 1.7, 3) * rng.choice([-1, 1], 3), rng.uniform(2, 7, 3))
    values, shape = rng.normal(size=(9, 10, 11)).astype(np.float32), (7, 12, 8)
    for nearest, order in (((), 1), (range(3), 0)):
        expected = ndimage.affine_transform(values, matrix, output_shape=shape, order=order, mode="nearest")
        np.testing.assert_allclose(
            resample(torch.from_numpy(values)[None], matrix, shape, nearest)[0], expected, atol=1e-4
        )


@pytest.mark.parametrize("slices", [5, 40])
def test_statistics_mixed_during_a_prediction_are_those_mixed_before_it(slices, model):
    scan = Scan.of(3 * torch.rand(1, 1, 32, 32, slices, generator=torch.Generator().manual_seed(0)))
    during, before, never = (Runner.of(model, scan, tuned=False) for _ in range(3))
    before.mix_statistics(0.5)
    box = whole(scan.shape)
    torch.testing.assert_close(found := during.predict_mixed(0.5).logits(box), before.predict().logits(box))
    torch.testing.assert_close(during.predict().logits(box), found)
    assert not torch.allclose(never.predict().logits(box), found, atol=0.1)
