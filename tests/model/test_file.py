import json
import os

import pytest
import torch

from common import InputError, load_model
from common.model.file import DEFAULT_CHECKPOINT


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
