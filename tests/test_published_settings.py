"""`profile: paper` against the values that the papers print."""

import copy
import json
import math
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from ignite.engine import Events
from scipy import ndimage
from torch.optim.optimizer import register_optimizer_step_pre_hook

from common import AdaptationInferer, MomentPenalty, Targets, Term, WeightedEntropy, load_model
from common.catalog import config_keys, run_bundle
from common.cli.comparison.experiment import read_experiment
from common.methods.latent_search import SEARCHES, find_clones, ssim_distance
from common.training import LocalGlobalInferer, LocalGlobalLoss, training_profile

from .comparison.test_compare import PAPERS
from .support import inferer, scan_path, volume, voxels

TINY = {"network_args": {"channels": [4, 4], "strides": [2]}, "max_grid": 32, "validation_fraction": 0}


@pytest.fixture
def steps():
    """Each optimizer step's kind, rate and weight decay, and whether the optimizer starts afresh."""
    seen = []

    def note(optimizer, *_):
        (group,) = optimizer.param_groups
        seen.append((type(optimizer), group["lr"], group["weight_decay"], not optimizer.state))

    with register_optimizer_step_pre_hook(note):
        yield seen


@pytest.fixture
def dtypes():
    seen = set()
    with torch.nn.modules.module.register_module_forward_hook(
        lambda layer, _, output: seen.add(output.dtype) if isinstance(layer, torch.nn.Conv2d) else None
    ):
        yield seen


def test_adaptation_is_150_epochs_of_adam_then_a_new_run_of_200_with_the_shape_term(model, site, steps, dtypes):
    found = inferer("ttas_rc", profile="paper")(volume(scan_path(site), model)[..., 4:7], model)
    kinds, rates, decays, fresh = zip(*steps, strict=True)
    assert (set(kinds), set(decays), dtypes) == ({torch.optim.Adam}, {1e-4}, {torch.float32})
    assert rates == pytest.approx([5e-4 * 0.9 ** (epoch // 20) for run in (150, 200) for epoch in range(run)])
    assert [n for n, new in enumerate(fresh) if new] == [0, 150]
    assert [losses[2] > 0 for losses in json.loads(found.meta["report"])["trace"]["losses"]] == [False] * 150 + [
        True
    ] * 200
    assert inferer("tent", profile="paper").profile.late_epochs == 0


@pytest.mark.parametrize("profile", ["fast", "paper"])
def test_only_the_papers_profile_takes_the_terms_as_printed_in_batches_of_22(profile, model, site):
    seen = set()

    class Spy(Term):
        def __call__(self, probs, targets):
            seen.add((targets.as_printed, len(probs)))
            return probs[:, 0].mean()

    scan = volume(scan_path(site), model)[..., [n % 8 for n in range(44)]]
    AdaptationInferer(terms=[Spy()], profile=profile, steps=1)(scan, model)
    assert seen == {(True, 22) if profile == "paper" else (False, 6)}


@pytest.mark.parametrize("size", [128, 384])
def test_lambda_is_a_ten_thousandth_in_the_pixels_of_any_grid(size):
    probs = torch.zeros(1, 2, size, size)
    probs[0, 1, 100:109, 100:109] = 1
    moments = {"centroid": torch.tensor([[0.0, 0], [107, 108]])}
    targets = Targets(torch.tensor([0.9, 0.1]), torch.ones(1, 2, dtype=torch.bool), moments, as_printed=True)
    (penalty,) = (term for term in inferer("ttas_rc", profile="paper").terms if isinstance(term, MomentPenalty))
    assert penalty(probs, targets) == pytest.approx(1e-4 * (3**2 + 4**2), rel=1e-4)


def test_the_entropy_weights_are_the_inverse_ratios_however_small_a_class_is():
    pixel, prior = torch.tensor([0.5, 0.2, 0.2, 0.1]), torch.tensor([0.8, 0.1, 0.1, 1e-5])
    targets = Targets(prior, torch.ones(1, 4, dtype=torch.bool), as_printed=True)
    expected = -(pixel * pixel.log() / prior).sum() / (1 / prior).sum()
    assert WeightedEntropy()(pixel.view(1, 4, 1, 1), targets) == pytest.approx(float(expected))


def test_the_source_model_trains_as_it_adapts_for_150_passes(site, tmp_path, steps, dtypes):
    run_bundle("no_adap", "train", profile="paper", dataset_dir=site, output_dir=tmp_path, **TINY)
    batches = math.ceil(sum(voxels(path).shape[2] for path in site.glob("labels/*")) / 22)
    kinds, rates, decays, _ = zip(*steps, strict=True)
    assert (set(kinds), set(decays), dtypes) == ({torch.optim.Adam}, {1e-4}, {torch.float32})
    assert rates == pytest.approx([5e-4 * 0.9 ** (epoch // 20) for epoch in range(150) for _ in range(batches)])
    card = load_model(tmp_path).card
    assert (card.network, card.shading, card.context) == ("UNet", False, 0)
    assert (
        card.training["source"].items() >= {"loss": "cross_entropy", "augmentation": "paper", "batch_size": 22}.items()
    )


def test_a_setting_overrides_its_profile(site, tmp_path, steps):
    settings = TINY | {"epochs": 1, "learning_rate": 0.01}
    run_bundle("no_adap", "train", profile="paper", dataset_dir=site, output_dir=tmp_path, **settings)
    assert {step[:2] for step in steps} == {(torch.optim.Adam, 0.01)}


def test_the_vae_trains_with_rmsprop_on_plain_sobel_edges(checkpoint, site, tmp_path, steps, dtypes):
    settings = {"checkpoint": checkpoint, "dataset_dir": site, "epochs": 1, "train#trainer#epoch_length": 3}
    run_bundle("latent_clone", "train", profile="paper", output_dir=tmp_path, **settings)
    assert ({step[:3] for step in steps}, dtypes) == ({(torch.optim.RMSprop, 1e-4, 0)}, {torch.float32})
    model, seen = load_model(tmp_path), []
    published = {"disguise": False, "kl_weight": 1, "segmentation_weight": 0, "perceptual_weight": 0}
    assert model.card.training["vae"].items() >= published.items()
    model.vae.edge_levels[0].register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    model.vae.edge_features(image := torch.randn(1, 1, 32, 32, generator=torch.Generator().manual_seed(0)))
    sobel = ndimage.generic_gradient_magnitude(image[0, 0].numpy(), ndimage.sobel, mode="nearest")
    torch.testing.assert_close(seen[0][0, 0], torch.from_numpy(sobel) / 8)


def test_the_search_is_gradient_descent_on_ssim_at_a_hundredth_from_a_normal_draw(vae_checkpoint, site):
    model, codes = load_model(vae_checkpoint).eval(), []
    slices = volume(scan_path(site), model).as_tensor()[0, ..., 5:6].movedim(3, 0)

    class Spy:
        def attach(self, engine):
            (code,) = engine.state.run.optimizer.param_groups[0]["params"]
            engine.add_event_handler(Events.STARTED | Events.COMPLETED, lambda: codes.append(code.detach().clone()))

    search = replace(SEARCHES["paper"], epochs=1)
    with torch.no_grad():
        find_clones(model.vae, slices, distance=ssim_distance, search=search, handlers=[Spy()], seed=3)
    start, end = codes
    assert torch.equal(start, torch.randn(start.shape, generator=torch.Generator().manual_seed(3)))
    clone = model.vae.decode(start.requires_grad_(), model.vae.edge_features(slices))
    (gradient,) = torch.autograd.grad(ssim_distance(clone, slices), start)
    assert gradient.abs().max() > 1e-4
    torch.testing.assert_close(end, start - 0.01 * gradient, atol=3e-7, rtol=0)


def test_finetuning_is_adam_on_the_clones_of_the_papers_search(vae_checkpoint, site, tmp_path, steps, dtypes):
    settings = {"checkpoint": vae_checkpoint, "dataset_dir": site, "epochs": 1, "train#trainer#epoch_length": 2}
    run_bundle("ssda_minus", "train", profile="paper", output_dir=tmp_path, **settings)
    assert {step[:3] for step in steps} == {(torch.optim.SGD, 0.01, 0), (torch.optim.Adam, 4e-4, 0)}
    assert dtypes == {torch.float32}
    card = load_model(tmp_path).card
    assert card.finetuned_on == "clones"
    recorded = card.training["finetuned"]
    assert recorded.items() >= {"loss": "cross_entropy", "source_weight": 0}.items()


def test_the_finetuning_loss_is_half_of_every_classs_and_half_of_the_wholes(model):
    model.finetuned, rng = copy.deepcopy(model.segmenter).eval(), torch.Generator().manual_seed(0)
    images, labels = torch.randn(2, 1, 32, 32, generator=rng), torch.randint(4, (2, 1, 32, 32), generator=rng).float()
    views = LocalGlobalInferer(dilation=0, profile=training_profile("finetuned", "paper"))(images, model, labels)
    parts = [torch.ones_like(labels), *(labels == k for k in (1, 2, 3))]
    expected = sum(F.cross_entropy(model.finetuned(images * part), (labels * part)[:, 0].long()) / 2 for part in parts)
    torch.testing.assert_close(LocalGlobalLoss("cross_entropy", model.card)(views, labels), expected)


@pytest.mark.parametrize("path", PAPERS, ids=lambda path: path.stem)
def test_the_papers_experiments_train_and_adapt_under_that_profile(path):
    experiment = read_experiment(path)
    rows = [row for row in experiment.tables[0].rows.values() if row["bundle"] not in ("no_adap", "auto")]
    models = [model for model in experiment.models.values() if "profile" in config_keys(model["bundle"], "train")]
    assert {spec.get("profile") for spec in models + rows} == {"paper"}
