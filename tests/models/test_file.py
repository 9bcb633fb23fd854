import json
import os
from pathlib import Path

import pytest
import torch

from common import InputError, load_model, load_network, make_inferer
from common.catalog import DEFAULT_CHECKPOINT


def test_the_file_is_a_flat_state_dict_with_a_plain_card(finetuned_checkpoint):
    state, model = torch.load(finetuned_checkpoint, weights_only=True), load_model(finetuned_checkpoint)
    assert state.keys() == model.state_dict().keys()
    assert json.loads(json.dumps(state["_extra_state"])) == state["_extra_state"]
    slices = torch.randn(1, 1, 32, 32)
    torch.testing.assert_close(torch.jit.script(model)(slices), model(slices))


def test_the_shipped_model_is_small_and_knows_the_prostate():
    assert DEFAULT_CHECKPOINT.stat().st_size <= 12_000_000
    assert load_model().vae is not None
    assert [(s.code, s.name) for s in load_model().card.structures] == [(1, "prostate")]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 99}, "format 99"), ({"network": "os.system"}, "must be one of"), ({"channels": 2}, "damaged")],
)
def test_a_card_that_does_not_fit_is_refused(change, message, checkpoint, tmp_path):
    state = torch.load(checkpoint, weights_only=True)
    state["_extra_state"] |= change
    torch.save(state, tmp_path / "model.pt")
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_a_model_file_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"_extra_state": Payload()}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="not a model"):
        load_model(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_file_of_format_1_opens_whole_and_predicts_what_its_release_did(tmp_path):
    """The file and the answers beside it were written by commit 595d054, from synthetic subjects. Never remake them."""
    path = Path(__file__).with_name("format_1.pt")
    stored, model = torch.load(path, weights_only=True), load_model(path)
    expected = torch.load(path.with_name("format_1_answers.pt"), weights_only=True)
    assert stored.pop("_extra_state")["format_version"] == 1
    torch.testing.assert_close({k: v for k, v in model.state_dict().items() if k != "_extra_state"}, stored)
    assert list(model.card.training) == ["source", "vae", "finetuned"]
    assert all(structure.always and structure.area_mm2 for structure in model.card.structures)
    again = load_model(model.save(tmp_path))
    assert again.card == model.card
    for method in ("no_adap", "latent_clone", "ssda_minus"):
        inferer = make_inferer(method, profile="paper", **{"steps": 0} if method != "no_adap" else {})
        torch.testing.assert_close(inferer(expected["volume"], again).as_tensor(), expected[method], atol=1e-4, rtol=0)


@pytest.mark.parametrize("option", ["checkpoint", "source_bundle"])
@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("net.pt", lambda net, path: torch.save(net.state_dict(), path), "bare state dict.*ThirdParty"),
        ("net.ckpt", lambda net, path: torch.save({"state_dict": net.state_dict()}, path), "bare state dict"),
        ("net.pt", lambda net, path: torch.jit.script(net).save(path), "TorchScript model.*--source_bundle"),
        ("net.onnx", lambda net, path: path.write_bytes(b"\x08\x07"), "ONNX model.*--checkpoint"),
        ("net.pt", torch.save, "pickled code"),
    ],
)
def test_another_kind_of_file_is_called_what_it_is(name, write, message, option, tmp_path):
    write(torch.nn.Conv3d(1, 2, 1), tmp_path / name)
    with pytest.raises(InputError, match=message):
        load_network(**{option: tmp_path / name})
