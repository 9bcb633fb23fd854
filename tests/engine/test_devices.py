"""What a GPU would meet, without one. The methods themselves are in the contract's tests."""

import numpy as np
import pytest
import torch
from torch import nn

from common import InputError, load_network, make_inferer
from common.engine import precision
from common.engine.devices import ON_THE_CPU, repeatable
from common.settings import as_device

from ..pretend import DEVICE, Pretend
from ..support import dice, mask, report, scan_path, volume

CUDA = torch.device("cuda", 1)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.cat([x[1:] * 2, torch.ones(3)]),
        lambda x: torch.ones(3)[x.long()],
        lambda x: nn.Linear(3, 1)(x),
        lambda x: x.new_zeros(2).numpy(),
        np.asarray,
        torch.Tensor.double,
    ],
)
def test_the_pretend_device_refuses_what_a_gpu_would(mistake):
    with Pretend() as pretend:
        x = torch.ones(3, device=DEVICE)
        assert nn.Linear(3, 1).to(DEVICE)(x * torch.tensor(2.0)).device == DEVICE
        pretend.waits.clear()
        x[1:].sum(), x[x.long()], x[[0]], x[x > 0], float(x[0]), x.cpu().numpy()
        assert len(pretend.waits) == 4
        with pytest.raises((RuntimeError, TypeError), match="device"):
            mistake(x)


def test_a_run_on_another_device_writes_all_its_files(finetuned_checkpoint, segment, site):
    settings = {"save_probabilities": True, "save_clone": True, "labels_dir": site, "device": str(DEVICE)}
    with Pretend():
        out = segment(scan_path(site), "ssda_minus", checkpoint=finetuned_checkpoint, **settings)
    assert report(out)["device"] == str(DEVICE)
    assert len(list(out.glob("*/*.nii.gz"))) == 3


def test_when_its_memory_runs_out_it_goes_on_with_single_windows_and_then_on_the_cpu(nnunet_folder, segment, site):
    def run(name, fits):
        with Pretend(fits):
            out = segment(scan_path(site), "no_adap", name, checkpoint=nnunet_folder, device=str(DEVICE), html=False)
        assert name == "roomy" or dice(mask(out), mask(out.with_name("roomy"))) > 0.995
        return report(out)["device"], ON_THE_CPU in report(out)["warnings"]

    assert run("roomy", lambda *_: True) == (str(DEVICE), False)
    assert run("no batches", lambda name, result: name != "conv3d" or len(result) == 1) == (str(DEVICE), False)
    assert run("no sums", lambda name, _: name != "empty_permuted") == (str(DEVICE), False)
    assert run("no network", lambda name, _: name != "batch_norm") == ("cpu", True)


def test_another_failure_is_not_taken_for_a_lack_of_memory(model, site):
    def broken(name, _):
        if name == "conv2d":
            raise RuntimeError("an illegal instruction")
        return True

    with Pretend(broken), pytest.raises(RuntimeError, match="illegal"):
        make_inferer("no_adap")(volume(scan_path(site), model).to(DEVICE), model)


@pytest.mark.parametrize(
    ("generation", "types"),
    [(6, [None, None]), (7, [torch.float16, None]), (8, [torch.float16, torch.bfloat16])],
)
def test_precision_is_that_of_the_gpu_that_was_asked_for(generation, types, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: {CUDA: (generation, 5)}[device])
    assert [precision.half_type(CUDA, gradients=gradients) for gradients in (False, True)] == types


def test_a_pass_that_overflows_float16_is_done_again_in_float32(checkpoint, site, monkeypatch):
    model = load_network(checkpoint)
    scan, inferer = volume(scan_path(site), model), make_inferer("ttas_rc", steps=2)
    expected = inferer(scan, model).argmax(1).numpy()
    monkeypatch.setattr(precision, "half_type", lambda _, gradients: None if gradients else torch.float16)
    assert dice(inferer(scan, model).argmax(1).numpy(), expected) > 0.97
    with torch.no_grad():
        (layer := nn.Conv2d(1, 1, 1, bias=False)).weight.fill_(1000)
        small, large = (precision.forward(layer, torch.full((1, 1, 1, 1), x), tuned=True) for x in (1.0, 1000.0))
    assert (small.dtype, large.item()) == (torch.float16, 1e6)


@pytest.mark.parametrize("tuned", [False, True])
def test_cuda_is_deterministic_without_tensorfloat_under_paper_and_is_left_as_it_was(tuned, monkeypatch):
    def switches():
        cudnn = torch.backends.cudnn
        return cudnn.benchmark, cudnn.deterministic, torch.get_deterministic_debug_mode(), cudnn.conv.fp32_precision

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    before = switches()
    with pytest.raises(KeyError), repeatable(CUDA, tuned=tuned):
        raise KeyError
    with repeatable(CUDA, tuned=tuned):
        assert switches() == (False, True, 1, "tf32" if tuned else "ieee")
    assert switches() == before
    assert torch.backends.cudnn.allow_tf32, "reading the older switch fails if the newer is left changed"


@pytest.mark.parametrize(("name", "message"), [("mps:9", "torch sees"), ("meta", "must be"), ("gpu", "must be")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        as_device(name)
