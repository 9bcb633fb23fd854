"""A bundle's network and inferer, if they are of a kind that segments a scan by itself."""

import inspect
import json
import re
from pathlib import Path
from typing import Any

import torch
from monai.inferers import Inferer, SimpleInferer, SliceInferer, SlidingWindowInferer, SlidingWindowInfererAdapt
from torch import nn
from torch.nn.modules.conv import _ConvNd

from ...errors import InputError
from ..third_party import Logits, spatial_dims
from ..tiling import Tiling
from ..weights import load_weights, portable, save_state, unwrapped
from .config import Config

_PHOTOGRAPHS = re.compile(r"PILReader|WSIReader|\.(png|jpe?g|tiff?|bmp)\b|\bRGB\b", re.IGNORECASE)
_INFERERS = (SimpleInferer, SlidingWindowInferer, SlidingWindowInfererAdapt, SliceInferer)


def build_network(config: Config, folder: Path) -> tuple[nn.Module, Path]:
    """With its weights, and the file that they are from."""
    paths = [folder / str(config.part(id)) for id in config.arguments("CheckpointLoader", "load_path")]
    others = [path for pattern in ("*.ts", "*.onnx") for path in sorted(folder.glob(f"models/{pattern}"))]
    if not (path := next(filter(Path.is_file, [*paths, folder / "models" / "model.pt", *others]), None)):
        raise InputError("it has no models/model.pt. Download its weights.")
    content = load_weights(path)
    network = config.part("network_def", "network", *config.arguments("Evaluator", "network"))
    if isinstance(network, torch.jit.ScriptModule):
        raise InputError(
            "its network is TorchScript, whose layers cannot be reached. Use a bundle with a `network_def`."
        )
    if not isinstance(network, nn.Module):
        raise InputError(f"'{config.path.name}' needs a `network_def`.")
    _refuse_other_kinds(network, config)
    state, wanted = _state_of(network, content, path), unwrapped({key: key for key in network.state_dict()})
    network.load_state_dict({wanted[key]: tensor for key, tensor in unwrapped(state).items()})
    return network.eval(), path


def copy_with_weights(network: nn.Module, source: Path, target: Path) -> None:
    """Under the same keys, and beside whatever else the file holds."""
    state, new = _state_of(network, content := load_weights(source), source), portable(unwrapped(network.state_dict()))
    state.update({key: new[plain] for plain, key in unwrapped({key: key for key in state}).items()})
    save_state(content, target)


def _state_of(network: nn.Module, content: Any, path: Path) -> dict[str, Any]:
    """Flat or under any one key, and only if it fits whole."""
    for state in (content, *content.values()):
        if isinstance(state, dict) and unwrapped(state).keys() == unwrapped(network.state_dict()).keys():
            return state
    raise InputError(f"'{path.name}' does not hold the weights of its `network_def`. Check that they are a pair.")


def build_inferer(config: Config) -> Inferer | None:
    inferer = config.part(*config.arguments("Evaluator", "inferer"), "inferer")
    if inferer is not None and type(inferer) not in _INFERERS:
        raise InputError(
            f"its inferer, {type(inferer).__name__}, may do anything to the prediction, and adaptation cannot follow "
            "it. If it only slides a window, name MONAI's SlidingWindowInferer in its place with --source_overrides."
        )
    return inferer


@torch.no_grad()
def gives_probabilities(network: nn.Module, tiling: Tiling) -> bool:
    """Whether the network ends in its own sigmoid or softmax, as seen on a window of noise."""
    channels = next((layer.in_channels for layer in network.modules() if isinstance(layer, _ConvNd)), 1)
    noise = 3 * torch.randn(1, channels, *(size or 64 for size in tiling.size), generator=torch.Generator())
    try:
        output = Logits(network)(noise)
    except RuntimeError:  # its first convolution is not its input, or it takes only other sizes
        return False
    return bool(output.min() >= 0 and output.max() <= 1)


def _refuse_other_kinds(network: nn.Module, config: Config) -> None:
    _, *extra = inspect.signature(network.forward).parameters.values()
    if needed := [p.name for p in extra if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]:
        raise InputError(f"it is a prompted model, whose network also needs `{needed[0]}`. Use an automatic one.")
    inputs = json.dumps(config.metadata.get("network_data_format", {}).get("inputs", {}))
    sliced = any(kind == "SliceInferer" for _, kind in config.components())
    if spatial_dims(network) == 2 and not sliced and _PHOTOGRAPHS.search(config.text + inputs):
        raise InputError("it is a model for 2D photographs or slides, and not for scans. Run the bundle itself.")
