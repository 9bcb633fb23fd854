"""Read and write files of weights. Reading never runs code from them."""

import io
import re
import zipfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError, out_of_memory
from ..files import atomic

_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # what DataParallel and torch.compile put before each key
_NUMBERS = (np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64, np.uint8, np.bool_)
_REBUILD = {"scalar": np.float64(0).__reduce__()[0], "_reconstruct": np.empty(0).__reduce__()[0]}
_WAY_OUT = (
    "Pass the nnU-Net folder that it was made from as --checkpoint, or its MONAI bundle as --source_bundle; or build "
    "the network in Python and wrap it in common.ThirdParty."
)


def numpy_allowed() -> AbstractContextManager:
    """Let `weights_only` read numpy's numbers and arrays, as NumPy 1 and 2 pickle them. Training logs hold them."""
    names: list[Any] = [
        (f, f"numpy.{core}.multiarray.{name}") for name, f in _REBUILD.items() for core in ("core", "_core")
    ]
    return torch.serialization.safe_globals([*names, np.ndarray, np.dtype, *(type(np.dtype(t)) for t in _NUMBERS)])


def load_weights(path: Path) -> Any:
    """The tensors and plain data in a file. Anything else is an error that says what the file is."""
    if path.suffix.lower() == ".onnx":
        raise InputError(f"'{path.name}' is an ONNX model, which has no gradients and cannot adapt. {_WAY_OUT}")
    if _is_torchscript(path):
        raise InputError(f"'{path.name}' is a TorchScript model, whose layers cannot be reached to adapt. {_WAY_OUT}")
    if path.suffix.lower() == ".safetensors":
        raise bare_weights(path)
    try:
        with numpy_allowed():
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises a different type for each way in which a file can be foreign or damaged
        if out_of_memory(error):
            raise
        raise InputError(
            f"'{path.name}' is damaged, is not a model.pt, or holds pickled code, which is never run "
            f"({type(error).__name__}). Copy it again, or save its state dict alone."
        ) from None


def bare_weights(path: Path) -> InputError:
    return InputError(
        f"'{path.name}' is a bare state dict: it does not say which network it fits, or how scans were prepared for "
        f"it. {_WAY_OUT}"
    )


def unwrapped(state: Mapping[Any, Any]) -> dict[str, Any]:
    return {_WRAPPERS.sub("", str(key)): value for key, value in state.items()}


def portable(state: Mapping[str, Any]) -> dict[str, Any]:
    """On the CPU, in C order."""
    return {key: value.cpu().contiguous() if isinstance(value, Tensor) else value for key, value in state.items()}


def save_weights(state: Mapping[str, Any], path: Path) -> None:
    save_state(portable(state), path)


def save_state(state: Mapping[str, Any], path: Path) -> None:
    torch.save(state, content := io.BytesIO())  # given a path, torch does not say that the disk is full
    with atomic(path) as partial:
        partial.write_bytes(content.getbuffer())


def _is_torchscript(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/constants.pkl") for name in archive.namelist())
