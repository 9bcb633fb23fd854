"""Read an nnU-Net's checkpoints, and write its files anew, in the form that its own predictor reads."""

import json
from pathlib import Path
from typing import Any

from torch import nn

from ...data.description import read_json
from ...errors import InputError
from ..weights import load_weights, portable, save_state

_CASE_KEYS = ("dataset", "prediction_file", "reference_file")  # in dataset.json and summary.json, these name cases


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Without the optimizer's state, which is as large as the weights."""
    content = load_weights(path)
    if not (isinstance(content, dict) and {"network_weights", "init_args"} <= content.keys()):
        raise InputError(f"'{path.parent.name}/{path.name}' is not a checkpoint of nnU-Net v2. Copy it again.")
    return {key: value for key, value in content.items() if key != "optimizer_state"}


def without_cases(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: without_cases(value) for key, value in content.items() if key not in _CASE_KEYS}
    return list(map(without_cases, content)) if isinstance(content, list) else content


def copy_without_cases(source: Path, target: Path) -> None:
    target.write_text(json.dumps(without_cases(read_json(source)), indent=4))


def copy_with_weights(network: nn.Module, source: Path, target: Path) -> None:
    save_state(without_cases(read_checkpoint(source)) | {"network_weights": portable(network.state_dict())}, target)
