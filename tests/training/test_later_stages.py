"""Adding a VAE, and fine-tuning."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.utils import parameters_to_vector

from common import load_model
from common.catalog import run_bundle
from common.data.classes import Classes, Structure
from common.training import LabelLoss, LocalGlobalInferer, LocalGlobalLoss, ReconstructionInferer, VAELoss
from common.training.finetune import Views
from common.training.profiles import PAPER
from common.training.vae import Reconstruction

from ..support import report, scan_path

SHORT = {"train#trainer#epoch_length": 2, "epochs": 1}


def classes(count):
    return Classes(structures=[Structure(k, str(k)) for k in range(1, count + 1)])


def same(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.state_dict().values(), b.state_dict().values(), strict=True))


def test_a_stage_changes_only_its_own_part(model, vae_checkpoint, site, tmp_path):
    run_bundle("ssda_minus", "train", checkpoint=vae_checkpoint, dataset_dir=site, output_dir=tmp_path, **SHORT)
    with_vae, finetuned = load_model(vae_checkpoint), load_model(tmp_path)
    assert same(model.segmenter, with_vae.segmenter)
    assert same(model.segmenter, finetuned.segmenter)
    assert same(with_vae.vae, finetuned.vae)
    assert not same(model.segmenter, finetuned.finetuned)
    assert list(finetuned.card.training) == ["source", "vae", "finetuned"]


def test_a_new_vae_drops_the_segmenter_that_was_tuned_to_the_old_one(finetuned_checkpoint, source_site, tmp_path):
    settings = {"checkpoint": finetuned_checkpoint, "dataset_dir": source_site, "output_dir": tmp_path}
    run_bundle("latent_clone", "train", edges="false", **settings, **SHORT)
    model = load_model(tmp_path)
    assert model.finetuned is None
    assert not model.vae.edge_levels


def test_the_vae_loss_is_squared_error_plus_kl():
    torch.manual_seed(0)
    (original, clone), (mean, log_variance) = torch.randn(2, 2, 1, 16, 16), torch.randn(2, 2, 4, 1, 1)
    kl = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum()
    output = Reconstruction(original, clone, mean, log_variance, segment=None)
    loss = VAELoss(kl_weight=3, segmentation_weight=0, classes=classes(1))(output, torch.zeros(2, 1, 16, 16))
    assert loss == pytest.approx(((original - clone).square().sum() + 3 * kl) / 512)


def test_the_perceptual_loss_is_the_gap_in_the_first_convolutions_as_a_share_of_their_variance(vae_checkpoint):
    model = load_model(vae_checkpoint).requires_grad_(False)
    model.segmenter = nn.Sequential(first := nn.Conv2d(1, 3, 3, padding=1), nn.Conv2d(3, 4, 1))
    images, labels = torch.randn(2, 1, 20, 24), torch.zeros(2, 1, 20, 24)
    output = ReconstructionInferer(profile=PAPER)(images, model, labels)
    without, loss = (VAELoss(1, 0, model.card, perceptual_weight=weight)(output, labels) for weight in (0, 2))
    found, wanted = first(output.clone[..., :20, :24]), first(images)
    torch.testing.assert_close(loss - without, 2 * (found - wanted).square().mean() / wanted.var(correction=0))


@pytest.mark.parametrize("disguise", [True, False])
def test_the_vae_sees_a_disguise_and_is_held_to_the_slice_itself(disguise, vae_checkpoint):
    model, seen = load_model(vae_checkpoint), []
    model.vae.encoder.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    torch.manual_seed(0)
    images = torch.randn(8, 1, 32, 32)
    assert torch.equal(ReconstructionInferer(disguise)(images, model, (images > 1).float()).original, images)
    assert torch.equal(seen[0], images) != disguise


def test_the_local_view_is_one_dilated_class_and_leaves_batchnorm_alone(finetuned_checkpoint):
    model, seen = load_model(finetuned_checkpoint).train(), []
    before = copy.deepcopy(model.finetuned)
    model.finetuned.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    labels = torch.zeros(30, 1, 32, 32)
    labels[..., 5, 5], labels[..., 15, 15], labels[..., 25, 25] = 1, 2, 3
    torch.manual_seed(0)
    views = LocalGlobalInferer(global_loss=False, dilation=2)(torch.ones_like(labels), model, labels)
    assert seen[0].sum((1, 2, 3)).tolist() == [25] * 30
    assert torch.equal(views.local_labels, labels * seen[0])
    assert views.local_labels.unique().tolist() == [0, 1, 2, 3]
    assert same(before, model.finetuned)


def test_the_finetuning_loss_weighs_each_class_and_the_whole_by_a_half():
    logits, labels = torch.zeros(1, 4, 8, 8), torch.zeros(1, 1, 8, 8)
    assert LocalGlobalLoss("cross_entropy", classes(3))(Views(logits, logits, labels), labels) == pytest.approx(
        2 * math.log(4)
    )


def test_each_switch_trains_another_model(vae_checkpoint, site, segment, tmp_path):
    settings, models = {"checkpoint": vae_checkpoint, "dataset_dir": site, **SHORT}, []
    for switch in ("overwrite", "global_loss", "local_loss", "clone"):
        run_bundle("ssda_minus", "train", output_dir=tmp_path / switch, **settings, **{switch: "false"})
        models.append(load_model(tmp_path / switch).finetuned)
    assert not any(same(models[0], other) for other in models[1:])
    assert report(segment(scan_path(site), "ssda_minus", checkpoint=tmp_path / "clone"))["steps"] == 0
    with pytest.raises(SystemExit, match="both false"):
        run_bundle("ssda_minus", "train", output_dir=tmp_path, global_loss=False, local_loss=False, **settings)


def test_with_two_subjects_the_source_keeps_a_third_of_the_weights(vae_checkpoint, site, tmp_path):
    for weight in (None, 0):
        settings = {"checkpoint": vae_checkpoint, "dataset_dir": site, "source_weight": weight}
        run_bundle("ssda_minus", "train", output_dir=tmp_path / str(weight), **settings, **SHORT)
    blended, pure = load_model(tmp_path / "None"), load_model(tmp_path / "0")
    result, source, tuned = (
        parameters_to_vector(n.parameters()) for n in (blended.finetuned, pure.segmenter, pure.finetuned)
    )
    torch.testing.assert_close(result, (source + 2 * tuned) / 3)


def test_finetuning_needs_a_vae_only_for_clones(checkpoint, site, segment, tmp_path):
    settings = {"checkpoint": checkpoint, "dataset_dir": site, "output_dir": tmp_path / "plain"}
    with pytest.raises(SystemExit, match=r"has no VAE.*latent_clone/configs/train\.yaml"):
        run_bundle("ssda_minus", "train", **settings)
    run_bundle("ssda_minus", "train", clone=False, **settings, **SHORT)
    assert report(segment(scan_path(site), "ssda_minus", checkpoint=tmp_path / "plain"))["steps"] == 0


@pytest.mark.parametrize("overlapping", [False, True])
def test_unlabelled_voxels_teach_nothing_and_a_region_is_learnt_whole(overlapping):
    structures = [Structure(1, "outer", holds=[2] * overlapping), Structure(2, "inner")]
    loss = LabelLoss("dice_ce", Classes(structures=structures, overlapping=overlapping, ignore=3))
    logits, labels = torch.zeros(1, 3 - overlapping, 1, 4, requires_grad=True), torch.arange(4.0).view(1, 1, 1, 4)
    loss(logits, labels).backward()
    assert not logits.grad[..., 3].any()
    raised = (logits.grad[0, -2:, 0, :3] < 0).tolist()
    assert raised == [[False, True, overlapping], [False, False, True]]
