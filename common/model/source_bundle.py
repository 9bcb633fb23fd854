"""Read a third party's MONAI bundle: its network, weights, preprocessing and label names.

A bundle's config is code, and is run here. Its weights are only ever read as tensors.
"""

import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.data import ITKReader
from monai.inferers import SliceInferer
from monai.transforms import Activationsd, AsDiscreted, Compose, EnsureChannelFirstd, LoadImaged, ToTensord
from torch import nn

from ..data.subjects import read_json
from ..errors import InputError, describe
from ..files import sha256
from ..settings import as_path
from .label_names import name_outputs, recode
from .third_party import BundleCard, ThirdParty, spatial_dims

_REPLACED = (LoadImaged, EnsureChannelFirstd, ToTensord)  # by our reader, which gives a channel-first tensor
_WRAPPERS = re.compile(r"^(module\.|_orig_mod\.)+")  # what DataParallel and torch.compile put before each key


def load_source_bundle(source_bundle: str | Path, label_codes: Mapping[str, Any] | None = None) -> ThirdParty:
    """The bundle's network with its weights, in eval mode on the CPU. Nothing in its folder is changed.

    Args:
        label_codes: by class name, its code in label files or, for a class that holds others, all their codes.
    """
    folder = as_path("source_bundle", source_bundle).resolve()
    configs = [folder / "configs" / f"inference.{suffix}" for suffix in ("json", "yaml", "yml")]
    if not (config := next(filter(Path.is_file, configs), None)):
        raise InputError(f"source_bundle '{folder}' has no configs/inference.json or .yaml. Pass the bundle's folder.")
    try:
        with _own_scripts(folder):
            return _load(folder, config, label_codes)
    except Exception as error:  # its config can run anything, and so raise anything
        raise InputError(f"source_bundle '{folder}' cannot be used: {describe(error)}") from None


def _load(folder: Path, config: Path, label_codes: Mapping[str, Any] | None) -> ThirdParty:
    parser, meta_file = ConfigParser(), folder / "configs" / "metadata.json"
    parser.read_config(config)
    metadata = read_json(meta_file) if meta_file.exists() else {}
    parser.update({"_meta_": metadata, "bundle_root": str(folder), "device": "$torch.device('cpu')"})

    network = _part(parser, "network_def", "network")
    transforms = _transforms(_part(parser, "preprocessing", "pre_transforms"))
    loader = next((t for t in transforms if isinstance(t, LoadImaged)), None)
    if not isinstance(network, nn.Module) or loader is None:
        raise InputError(f"'{config.name}' needs a `network_def`, and a `preprocessing` that has a LoadImaged.")
    for reader in loader._loader.readers:
        if (isinstance(reader, ITKReader) and reader.reverse_indexing) or getattr(
            reader, "as_closest_canonical", False
        ):
            raise InputError("its reader reorders the axes. Use a copy that does so with Orientationd.")
    weights = _weights_file(parser, folder)
    _load_weights(network, weights)

    output: dict[str, Any] = next(iter(metadata.get("network_data_format", {}).get("outputs", {}).values()), {})
    declared = (parser.get_parsed_content(id) for id in parser.ref_resolver.items if _is_channel_count(id))
    channels = next(declared, None) or output.get("num_channels") or len(output.get("channel_def", {}))
    sigmoid = channels == 1 or _has_sigmoid(_transforms(_part(parser, "postprocessing", "post_transforms")))
    structures = name_outputs(output.get("channel_def", {}), int(channels), sigmoid=sigmoid)
    inferer = _part(parser, "inferer")
    card = BundleCard(
        structures=recode(structures, label_codes),
        overlapping=sigmoid,
        preprocessing=Compose([t for t in transforms if not isinstance(t, _REPLACED)]),
        key=str(loader.keys[0]),
        across=inferer.spatial_dim if isinstance(inferer, SliceInferer) else {2: 2}.get(spatial_dims(network)),
    )
    background_channel = sigmoid and len(structures) < channels
    model = ThirdParty(network, sigmoid=sigmoid, inferer=inferer, background_channel=background_channel, card=card)
    files = sha256(weights, config, *sorted(folder.glob("scripts/**/*.py")))
    model.path, model.sha256 = str(folder), hashlib.sha256(f"{files}{card.structures}".encode()).hexdigest()
    return model.eval()


@contextmanager
def _own_scripts(folder: Path) -> Iterator[None]:
    """Let `scripts` mean this bundle's package, though an exported bundle of ours has one of that name."""

    def take_out() -> dict[str, Any]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "scripts"}

    ours, path, no_bytecode = take_out(), list(sys.path), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:], sys.dont_write_bytecode = path, no_bytecode
        if ours:
            take_out()
            sys.modules.update(ours)


def _part(parser: ConfigParser, *ids: str) -> Any:
    return next((parser.get_parsed_content(id) for id in ids if id in parser), None)


def _transforms(part: Any) -> list:
    return list(Compose(part).flatten().transforms) if part is not None else []


def _is_channel_count(id: str) -> bool:
    return re.fullmatch(r"network(_def)?::(out_channels|num_classes)", id) is not None


def _has_sigmoid(postprocessing: list) -> bool:
    activations = [t for t in postprocessing if isinstance(t, Activationsd)]
    rounding = [t for t in postprocessing if isinstance(t, AsDiscreted)]
    if any(any(t.softmax) for t in activations) or any(any(t.argmax) for t in rounding):
        return False
    return any(any(t.sigmoid) for t in activations) or any(t.threshold[0] is not None for t in rounding)


def _weights_file(parser: ConfigParser, folder: Path) -> Path:
    """The file that the bundle's own `CheckpointLoader` reads, else the zoo's usual one."""
    for id, item in parser.ref_resolver.items.items():
        if id.endswith("::_target_") and str(item.get_config()).endswith("CheckpointLoader"):
            path = folder / parser.get_parsed_content(id.replace("_target_", "load_path"))
            if path.is_file():
                return path
    if not (path := folder / "models" / "model.pt").is_file():
        raise InputError("it has no models/model.pt. Download its weights; a TorchScript model.ts cannot be adapted.")
    return path


def _load_weights(network: nn.Module, path: Path) -> None:
    """Load a state dict that is flat or under any one key, and only if it fits whole."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch raises a different type for each way in which a file can be foreign or damaged
        raise InputError(
            f"'{path.name}' is damaged or holds pickled code, which is never run. Save its state dict alone."
        ) from None
    wanted = {_WRAPPERS.sub("", key): key for key in network.state_dict()}
    for state in (content, *content.values()):
        if isinstance(state, Mapping) and {_WRAPPERS.sub("", str(key)) for key in state} == wanted.keys():
            network.load_state_dict({wanted[_WRAPPERS.sub("", key)]: tensor for key, tensor in state.items()})
            return
    raise InputError(f"'{path.name}' does not hold the weights of its `network_def`. Check that they are a pair.")
