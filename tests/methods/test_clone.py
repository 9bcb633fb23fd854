import json
import re
import shlex
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from common import CloneInferer, load_model
from common.methods.latent_search import DISTANCES, RANGE, SEARCHES, find_clones

from ..support import FIRST, dice, inferer, mask, report, scan_path, volume, voxels


@pytest.fixture
def model(vae_checkpoint):
    return load_model(vae_checkpoint)


@pytest.fixture
def scan(site, model):
    return volume(scan_path(site), model)


@pytest.mark.parametrize("mean", [0, 3])
def test_the_ssim_distance_agrees_with_scikit_image(mean):
    rng = np.random.default_rng(0)
    a = rng.normal(mean, size=(2, 32, 32)).astype(np.float32)
    b = a + np.float32([0.3, 1])[:, None, None] * rng.normal(size=a.shape).astype(np.float32)
    options = {"data_range": RANGE, "gaussian_weights": True, "use_sample_covariance": False}
    expected = [1 - structural_similarity(x, y, **options) for x, y in zip(a, b, strict=True)]
    distances = DISTANCES["ssim"](torch.from_numpy(a)[:, None], torch.from_numpy(b)[:, None])
    np.testing.assert_allclose(distances, expected, atol=1e-4)


@pytest.mark.parametrize("distance", DISTANCES)
def test_the_papers_search_descends_for_fifty_steps(distance, scan, model):
    result = json.loads(
        inferer("latent_clone", profile="paper", distance=distance)(scan[..., 5:7], model).meta["report"]
    )
    assert result["steps"] == 50
    assert result["trace"]["losses"][-1][0] < result["trace"]["losses"][0][0]


def test_a_slices_clone_does_not_depend_on_its_batch(scan, model):
    slices, search = scan.as_tensor()[0, ..., 3:8].movedim(3, 0), replace(SEARCHES["paper"], epochs=5)
    with torch.no_grad():
        together, apart = (
            find_clones(model.vae, slices, distance=DISTANCES["ssim"], search=s, handlers=[], seed=0)[0]
            for s in (search, replace(search, batch_size=2))
        )
    torch.testing.assert_close(together, apart, atol=1e-2, rtol=0)


def test_edge_features_are_computed_once_and_the_callers_model_is_untouched(scan, model):
    calls = []
    model.vae.edge_levels[0].register_forward_hook(lambda *_: calls.append(1))
    with torch.inference_mode():
        first = inferer("latent_clone", steps=4)(scan, model)
    assert len(calls) == 1
    assert torch.equal(first, inferer("latent_clone", steps=4)(scan, model))
    assert all(p.grad is None and p.requires_grad for p in model.parameters())


def test_both_methods_repair_the_shift_each_with_its_own_segmenter(segment, site, finetuned_checkpoint):
    truth = voxels(scan_path(site, kind="labels"))
    plain, cloned, finetuned = (
        dice(mask(segment(scan_path(site), bundle, bundle, checkpoint=finetuned_checkpoint)), truth)
        for bundle in ("no_adap", "latent_clone", "ssda_minus")
    )
    assert min(cloned, finetuned) > plain + 0.2
    assert cloned != finetuned


def test_the_saved_clone_lies_on_the_scan(segment, source_site, vae_checkpoint, tmp_path):
    scan = nib.load(scan_path(source_site)).slicer[3:, :58].as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.save(scan, tmp_path / f"{FIRST}.nii.gz")
    out = segment(tmp_path / f"{FIRST}.nii.gz", "latent_clone", checkpoint=vae_checkpoint, save_clone=True, steps=0)
    clone = nib.load(out / FIRST / f"{FIRST}_clone.nii.gz")
    assert np.array_equal(clone.affine, scan.affine)
    assert np.corrcoef(clone.get_fdata().ravel(), scan.get_fdata().ravel())[0, 1] > 0.7
    assert report(out)["steps"] == 0


@pytest.mark.parametrize(("bundle", "lack"), [("latent_clone", "has no VAE"), ("ssda_minus", "never fine-tuned")])
def test_a_checkpoint_that_lacks_a_part_gets_the_command_to_add_it(
    bundle, lack, segment, site, checkpoint, vae_checkpoint
):
    given = checkpoint if bundle == "latent_clone" else vae_checkpoint
    with pytest.raises(SystemExit, match=lack) as ending:
        segment(site, bundle, checkpoint=given)
    config, named = re.search(r"--config_file (.+) --checkpoint (.+) --dataset_dir", str(ending.value)).groups()
    assert config.endswith(f"{bundle}/configs/train.yaml")
    assert shlex.split(named) == [str(given)]


@pytest.mark.parametrize(("learnt_on", "share"), [(None, 0.5), ("clones", 1.0)])
def test_a_finetuned_segmenter_is_shown_what_it_learnt_on(finetuned_checkpoint, learnt_on, share):
    """By default, that is half the clone and half the scan. Models of format 1 learnt on clones."""
    model, slices = load_model(finetuned_checkpoint), torch.randn(2, 1, 32, 32, generator=torch.Generator())
    model.card = replace(model.card, finetuned_on=learnt_on or model.card.finetuned_on)
    clones, shown = (CloneInferer(finetuned=finetuned).clone(model, slices)[0] for finetuned in (False, True))
    assert not torch.allclose(clones, slices, atol=0.1)
    torch.testing.assert_close(shown, share * clones + (1 - share) * slices)
