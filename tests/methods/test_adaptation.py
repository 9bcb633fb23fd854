import copy
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
import torch
from monai.networks.nets import SegResNet, UNet
from torch import nn

from common import AdaptationInferer, InputError, RatioKL, SourceInferer, Term, WeightedEntropy, make_inferer

from ..support import SECOND, inferer, scan_path, volume


@pytest.fixture
def scan(site, model):
    return volume(scan_path(site), model)


def report(prediction):
    return json.loads(prediction.meta["report"])


@pytest.mark.parametrize("bundle", ["no_adap", "ttas_rc"])
@pytest.mark.parametrize("context", [nullcontext, torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_network_and_mode_make_no_difference_and_are_untouched(bundle, context, model, scan):
    expected = inferer(bundle, steps=6)(scan, model)
    before, draws = copy.deepcopy(model.train().state_dict()), torch.get_rng_state()
    with context():
        assert torch.equal(inferer(bundle, steps=6)(scan.clone(), model), expected)
    after = model.state_dict()
    assert after.pop("_extra_state") == before.pop("_extra_state")
    torch.testing.assert_close(after, before, rtol=0, atol=0, check_stride=True)
    assert model.training
    assert all(p.requires_grad and p.grad is None for p in model.parameters())
    assert torch.equal(torch.get_rng_state(), draws)


def test_only_norm_scales_and_biases_change(model, scan):
    adapted = []

    class Keeper(AdaptationInferer):
        def segment(self, case):
            outcome = super().segment(case)
            adapted.extend(outcome.runner.networks)
            return outcome

    Keeper(terms=[WeightedEntropy(), RatioKL()], steps=3, profile="paper")(scan, model)
    changed = {
        name for name, p in adapted[0].named_parameters() if not torch.equal(p, model.segmenter.get_parameter(name))
    }
    norms = [name for name, layer in model.segmenter.named_modules() if isinstance(layer, nn.BatchNorm2d)]
    assert changed == {f"{name}.{part}" for name in norms for part in ("weight", "bias")}


def test_a_subject_gives_the_same_result_alone_after_and_beside_others(site, model, scan):
    other, shared = volume(scan_path(site, SECOND), model), inferer("ttas_rc", steps=8)
    alone = shared(scan, model)
    shared(other, model)
    assert torch.equal(shared(scan, model), alone)
    with ThreadPoolExecutor(2) as pool:
        beside, _ = pool.map(lambda x: shared(x, model), [scan, other])
    assert torch.equal(beside, alone)


@pytest.mark.parametrize(
    "make",
    [
        lambda: UNet(2, 1, 3, (4, 8), (2,), dropout=0.5),
        lambda: SegResNet(2, 8, 1, 3, blocks_down=(1, 1), blocks_up=(1,)),
        lambda: nn.Sequential(nn.Conv2d(1, 4, 1), nn.LayerNorm(16, elementwise_affine=False), nn.Conv2d(4, 3, 1)),
    ],
    ids=["instance", "group", "layer"],
)
def test_any_module_adapts_on_a_plain_tensor(make):
    torch.manual_seed(0)
    network, scan = make(), torch.randn(1, 1, 16, 16, 4)
    adapt = AdaptationInferer(terms=[WeightedEntropy(), RatioKL()], priors={1: 40})
    result = adapt(scan, network)
    assert result.shape == (1, 3, 16, 16, 4)
    assert torch.equal(result, adapt(scan, network)), "dropout is on"
    assert not torch.allclose(result, SourceInferer()(scan, network), atol=0.01)
    assert [prior["source"] for prior in report(result)["priors"].values()] == ["user", "prediction"]


@pytest.mark.parametrize(
    ("norm", "slices", "steps", "taken"),
    [
        (nn.BatchNorm2d, 32, None, 12),
        (nn.BatchNorm2d, 33, None, 24),
        (nn.BatchNorm2d, 4, 24, 24),
        (nn.InstanceNorm2d, 4, None, 24),
    ],
)
def test_the_brief_schedule_is_for_batchnorm_on_few_slices_and_gives_way_to_steps(norm, slices, steps, taken):
    torch.manual_seed(0)
    network, scan = nn.Sequential(nn.Conv2d(1, 4, 1), norm(4), nn.Conv2d(4, 2, 1)), torch.randn(1, 1, 16, 16, slices)
    told = report(make_inferer("ttas_rc", steps=steps)(scan, network))
    schedule = told["settings"]["brief_schedule" if taken == 12 else "schedule"]
    assert told["steps"] == schedule["epochs"] + schedule["late_epochs"] == taken


def test_a_network_without_norm_layers_is_refused():
    with pytest.raises(InputError, match="no BatchNorm"):
        inferer("tent")(torch.randn(1, 1, 8, 8, 2), nn.Conv2d(1, 2, 1))


def test_a_non_finite_loss_gives_the_unadapted_prediction_and_says_so(model, scan):
    class Broken(Term):
        def __call__(self, probs, targets):
            return probs.sum() * torch.nan

    result = AdaptationInferer(terms=[Broken()], steps=2)(scan, model)
    assert torch.equal(result, SourceInferer()(scan, model))
    assert "unadapted" in report(result)["warnings"][0]


def test_quality_is_lower_for_a_scrambled_scan(source_site, model):
    scan = volume(scan_path(source_site), model)
    scrambled = scan[:, :, torch.randperm(scan.shape[2], generator=torch.Generator().manual_seed(0))]
    good, bad = (report(SourceInferer()(x, model))["quality"] for x in (scan, scrambled))
    assert 0 <= bad < 0.5 < good <= 1
