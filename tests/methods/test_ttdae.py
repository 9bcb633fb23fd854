import numpy as np
import pytest
import torch
import torch.nn.functional as F

from common import load_model, make_inferer
from common.engine.normalizer import Normalizer
from common.methods.ttdae import at_voxels
from common.models.denoiser import Denoiser
from common.training.denoiser import spoil

from ..support import dice, mask, scan_path, volume, voxels


def test_the_mask_moves_to_what_the_denoiser_asks_for(segment, site, finetuned_checkpoint, monkeypatch):
    def perfect(denoiser, masks):
        cells = denoiser.to_cells(torch.from_numpy(truth.astype(np.int16)).movedim(2, 0), (8, 2, 2))
        return torch.stack([cells == k for k in (1, 2, 3)]).float()

    truth, settings = voxels(scan_path(site, kind="labels")), {"checkpoint": finetuned_checkpoint}
    monkeypatch.setattr(Denoiser, "denoise", perfect)
    before, after = (dice(mask(segment(scan_path(site), m, m, **settings)), truth) for m in ("no_adap", "ttdae"))
    assert before < 0.5 < 0.7 < after


def test_a_normalizer_that_makes_the_mask_less_plausible_is_not_used(source_site, finetuned_checkpoint, monkeypatch):
    model = load_model(finetuned_checkpoint)
    scan, forward = volume(scan_path(source_site), model), Normalizer.forward
    monkeypatch.setattr(Normalizer, "forward", lambda self, windows: 0 * forward(self, windows))
    assert torch.equal(make_inferer("ttdae", steps=2)(scan, model), make_inferer("no_adap")(scan, model))


def test_the_denoiser_mends_the_label_of_an_unseen_subject(site, finetuned_checkpoint):
    denoiser = load_model(finetuned_checkpoint).denoiser.eval()
    label = torch.from_numpy(voxels(scan_path(site, kind="labels")).astype(np.int16)).movedim(2, 0)
    sound = denoiser.to_cells(label, (8, 2, 2))
    spoilt = sound.clone()
    spoilt[len(sound) // 2], spoilt[:, :6, :6] = 0, 2
    mended = denoiser.denoise(torch.stack([spoilt == k for k in (1, 2, 3)]))
    found = (mended.argmax(0) + 1) * (mended.amax(0) > 0.5)
    assert (found[:, :6, :6] > 0).float().mean() < 0.5
    assert dice(found[len(sound) // 2].numpy(), sound[len(sound) // 2].numpy()) > 0.4


def test_spoiling_only_moves_what_is_there():
    torch.manual_seed(0)
    label = torch.arange(8 * 9 * 10).view(8, 9, 10)
    shares = [float((spoil(label) != label).float().mean()) for _ in range(20)]
    assert 0.05 < np.mean(shares) < 0.5
    assert torch.equal(label, torch.arange(8 * 9 * 10).view(8, 9, 10))


@pytest.mark.parametrize("kernel", [[3, 3], [3, 1, 3]])
def test_the_normalizer_starts_as_the_identity(kernel):
    windows = torch.randn(2, 3, *[6] * len(kernel))
    assert torch.equal(Normalizer(3, kernel, 5, 2)(windows), windows)


def test_a_windows_target_is_its_part_of_the_enlarged_cells():
    cells, shape = torch.rand(2, 3, 4, 5, generator=torch.Generator().manual_seed(0)), (7, 12, 9)
    expected = F.interpolate(cells[None], shape, mode="trilinear")[0, :, 2:5, 1:11:2, 0:9:2].transpose(0, 1)
    torch.testing.assert_close(at_voxels(cells, (slice(2, 5), slice(1, 11), slice(0, 9)), shape, 2), expected)


def test_a_model_without_a_denoiser_is_told_how_to_get_one(segment, site):
    with pytest.raises(SystemExit, match=r"has no denoiser.*ttdae/configs/train\.yaml"):
        segment(site, "ttdae")
