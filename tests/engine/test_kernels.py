import copy

import pytest
import torch
from monai.networks.nets import UNet
from torch import nn
from torch.profiler import profile

from common import load_network, make_inferer
from common.engine import precision, runner
from common.engine.kernels import quicken

from ..support import dice, scan_path, volume


@pytest.mark.parametrize("gradients", [False, True])
def test_one_window_gives_torchs_own_values_and_gradients_without_its_slow_kernels(gradients):
    torch.manual_seed(0)
    plain = UNet(3, 2, 3, (8, 12, 16), (2, (2, 2, 1)), num_res_units=1)
    quick, window = quicken(copy.deepcopy(plain)), torch.randn(1, 2, 12, 16, 6)

    def run(network):
        with profile() as trace, torch.set_grad_enabled(gradients):
            output = network(window)
            slopes = torch.autograd.grad(output.square().mean(), list(network.parameters())) if gradients else ()
        return [output, *slopes], {event.name for event in trace.events() if "slow_conv" in event.name}

    (expected, slow), (found, still_slow) = run(plain), run(quick)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    assert slow and not any("forward" in name or "transpose" in name for name in still_slow)


@pytest.mark.parametrize("slope", [0.25, -0.4, 1.5])
def test_a_frozen_prelu_gives_torchs_own_values_and_passes_its_gradient_on(slope):
    plain = nn.Sequential(nn.PReLU(init=slope)).requires_grad_(False)
    values = torch.linspace(-2, 2, 8, requires_grad=True)
    with profile() as trace:
        found = quicken(copy.deepcopy(plain))(values)
    assert not any("prelu" in event.name for event in trace.events())
    assert torch.equal(found, expected := plain(values))
    assert torch.equal(*(torch.autograd.grad(output.square().sum(), values)[0] for output in (found, expected)))


def test_in_16_bits_the_layer_that_reads_the_scan_stays_in_float32():
    network, window = quicken(nn.Sequential(nn.Conv3d(1, 8, 3), nn.Conv3d(8, 8, 3))), torch.randn(2, 1, 8, 8, 8)
    with torch.autocast("cpu", torch.bfloat16):
        first, last = network[0](window), network(window)
    assert torch.equal(first, network[0](window))
    assert last.dtype == torch.bfloat16


def test_an_nnunet_leaves_float32_only_for_heavy_work_and_never_under_paper(nnunet_folder, site, monkeypatch):
    model = load_network(nnunet_folder, mirroring=False)
    scan = volume(scan_path(site), model)
    monkeypatch.setattr(precision, "_cpu_has_bfloat16", lambda: True)
    light = make_inferer("no_adap")(scan, model)
    monkeypatch.setattr(runner, "HEAVY", 0)
    heavy, paper = (make_inferer("no_adap", profile=name)(scan, model) for name in ("fast", "paper"))
    assert torch.equal(paper, light)
    assert not torch.equal(heavy, light)
    assert dice(heavy.argmax(1).numpy(), light.argmax(1).numpy()) > 0.99
