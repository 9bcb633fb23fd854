"""Load a third party's MONAI bundle. Its config is code, and is run here. Its weights are only ever read as tensors."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.inferers import SliceInferer
from monai.transforms import Activationsd, AsDiscreted

from ...data.description import read_json
from ...errors import InputError
from ...files import digest, sha256
from ...settings import as_path
from ..additions import Additions, Copier, check_copy, save_copy
from ..segmenter import Segmenter
from ..third_party import Logits, spatial_dims
from ..tiling import Tiling
from ..weights import numpy_allowed
from .card import BundleCard
from .classes import foreground_names, name_outputs, recode
from .config import Config, Load
from .grid import Preprocessing
from .network import build_inferer, build_network, copy_with_weights, gives_probabilities
from .postprocessing import Postprocessing

_LABEL_KEYS = re.compile(r"(^|_)(labels?|seg|mask|gt)($|_)", re.IGNORECASE)
_OUTPUTS = ("out_channels", "num_classes")


@dataclass(frozen=True)
class Verbatim:
    """A setting that our own config's parser must not look into, as it is meant for another."""

    value: Any


class Bundle(Segmenter):
    """`settings` are the `label_codes` and `source_overrides` that it was loaded with.

    Attributes:
        weights: their file, if a copy of the bundle would load its own copy of that.
    """

    def __init__(self, card: BundleCard, network: Logits, settings: dict[str, Any], weights: Path | None) -> None:
        super().__init__(card, network)
        self.settings, self.weights = settings, weights

    def option(self) -> str:
        return "source_bundle"

    def check_destination(self, folder: Path, *, retrained: bool = False) -> None:
        check_copy(self, self._files(), folder)
        if retrained and not self.weights:
            raise InputError(
                f"an adapted copy of '{self.path}' would still load the source's weights, by their full path. Keep "
                "them in its own models/, and name them from its bundle_root."
            )

    def save(self, folder: Path, *, retrained: bool = False) -> Path:
        files: dict[Path, Copier] = dict.fromkeys(self._files(), shutil.copyfile)
        if retrained and self.weights:  # an export would still hold the source's weights
            files = {path: copy for path, copy in files.items() if path.suffix not in (".ts", ".onnx")}
            files[self.weights] = partial(copy_with_weights, self.segmenter.get_submodule("network"))
        return save_copy(self, files, self.settings, folder)

    def _files(self) -> list[Path]:
        """What a bundle is made of. Its folder often holds scans and results too."""
        parts = ("LICENSE", "*.py", "configs/**/*", "docs/**/*", "models/**/*", "scripts/**/*")
        paths = (path for part in parts for path in Path(str(self.path)).glob(part))
        return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def load_bundle(folder: Path, label_codes: Mapping[str, Any] | None, overrides: Any) -> Bundle:
    """Nothing in its folder is changed.

    Args:
        label_codes: by class name, its code in label files or, for a class that holds others, all their codes.
        overrides: values by the id in its config that they replace, or a JSON file of them.
    """
    additions = Additions.read(folder)
    given = {"label_codes": label_codes, "source_overrides": _read_overrides(overrides)}
    settings: dict[str, Any] = given | {name: value for name, value in additions.settings.items() if not given[name]}
    with _own_scripts(folder), numpy_allowed(), torch.random.fork_rng(devices=[]):
        config = Config(folder, settings["source_overrides"])
        network, weights = build_network(config, folder)
        card, logits = _describe(config, network)
        card = replace(card, structures=recode(card.structures, settings["label_codes"]))
        model = Bundle(card, logits, settings, _if_movable(weights, folder, config))
        additions.add_to(model)
    files = sha256(weights, config.path, *sorted(folder.glob("scripts/**/*.py")))
    model.path = str(folder)
    model.sha256 = digest(files, model.card.structures, settings["source_overrides"], additions.sha256)
    return model


def _if_movable(weights: Path, folder: Path, config: Config) -> Path | None:
    top = Path(os.path.relpath(weights, folder)).parts[0]
    return None if top == ".." or json.dumps(str(folder / top))[1:-1] in config.text else weights


def _describe(config: Config, network: torch.nn.Module) -> tuple[BundleCard, Logits]:
    inferer, dims = build_inferer(config), spatial_dims(network)
    before = config.transforms("preprocessing", "pre_transforms", *config.arguments("Dataset", "transform"))
    loaded = [str(key) for step in before if isinstance(step, Load) for key in step.keys]
    keys = [key for key in loaded if not _LABEL_KEYS.search(key)]
    if not keys:
        raise InputError(f"'{config.path.name}' needs a `preprocessing` that has a LoadImaged.")
    across = inferer.spatial_dim if isinstance(inferer, SliceInferer) else {2: 2}.get(dims)
    after = config.transforms(*config.arguments("Evaluator", "postprocessing"), "postprocessing", "post_transforms")
    post, tiling = Postprocessing.of(after), Tiling.like(inferer, dims)

    formats = config.metadata.get("network_data_format", {})
    output: dict[str, Any] = next(iter(formats.get("outputs", {}).values()), {})
    declared = config.part(*(f"{id}::{name}" for id in ("network_def", "network") for name in _OUTPUTS))
    outputs = int(declared or output.get("num_channels") or len(output.get("channel_def", {})))
    exclusive = post.has(Activationsd, "softmax") or post.has(AsDiscreted, "argmax")
    hints = _hints(post, config)
    sigmoid = outputs == 1 or (not exclusive and ("sigmoid" in hints or post.has(AsDiscreted, "threshold")))
    activated = not hints and gives_probabilities(network, tiling)
    count, names = foreground_names(output.get("channel_def", {}), outputs, sigmoid=sigmoid)
    post, written = _complete(post, outputs, count, sigmoid=sigmoid, activated=activated)
    card = BundleCard(
        structures=name_outputs(names, written, sigmoid=sigmoid),
        overlapping=sigmoid,
        channels=len(keys) if len(keys) > 1 else _channels(config, formats, before),
        channel_names=keys if len(keys) > 1 else _channel_names(formats),
        windows=tiling,
        preprocessing=Preprocessing([step for step in before if not isinstance(step, Load)], keys, across),
        postprocessing=post,
        written=[0, *written],
        outputs=outputs,
        activated=activated,
    )
    activation = ("sigmoid" if sigmoid else "softmax") if activated else None
    return card, Logits(network, background_channel=sigmoid and count < outputs, activated=activation)


def _hints(post: Postprocessing, config: Config) -> list[str]:
    """The activations that its post-processing applies, by a transform or in an expression."""
    names = ("sigmoid", "softmax")
    return [n for n in names if post.has(Activationsd, n) or re.search(rf"lambda [^\"]*\.{n}\(", config.text)]


def _complete(
    post: Postprocessing, outputs: int, count: int, *, sigmoid: bool, activated: bool
) -> tuple[Postprocessing, list[int]]:
    """Its post-processing, with a last step that rounds if it has none, and the value that it gives each class."""
    plain = list(range(1, count + 1))
    try:
        results = np.array([post.probe(outputs, lit) for lit in range(outputs - count, outputs)])
    except InputError:  # its steps need a real scan
        return post, plain
    unrounded = results.shape[1] == outputs and not any(isinstance(step, AsDiscreted) for step in post.steps)
    if unrounded and (outputs > 1 or results.max() != 1 or post.probe(outputs, None).any()):
        rounding = AsDiscreted(post.output, threshold=0.5 if activated or results.max() <= 1 else 1e-6)
        return replace(post, steps=[*post.steps, rounding if sigmoid else AsDiscreted(post.output, argmax=True)]), plain
    return post, results[:, 0].round().astype(int).tolist() if results.shape[1] == 1 else plain


def _channels(config: Config, formats: dict[str, Any], preprocessing: list) -> int:
    """Those of a scan; 0 if that is unknown, as when preprocessing may add some."""
    if any(re.search("Channel|Concat|Guidance|Lambda", type(step).__name__) for step in preprocessing) or not all(
        type(step).__module__.startswith(("monai.", str(__package__))) for step in preprocessing
    ):
        return 0
    inputs: list[dict] = [*formats.get("inputs", {}).values(), {}]
    described = inputs[0].get("num_channels")
    return int(config.part("network_def::in_channels", "network::in_channels") or described or 0)


def _channel_names(formats: dict[str, Any]) -> list[str]:
    inputs: list[dict] = [*formats.get("inputs", {}).values(), {}]
    names = inputs[0].get("channel_def", {})
    return [str(names[key]) for key in sorted(names, key=lambda key: key.zfill(9))]


def _read_overrides(overrides: Any) -> dict[str, Any]:
    overrides = overrides.value if isinstance(overrides, Verbatim) else overrides
    if isinstance(overrides, str | Path) and str(overrides).lower().endswith(".json"):
        return read_json(as_path("source_overrides", overrides))
    if not isinstance(overrides, Mapping | None):
        example = {"network_def#img_size": None}
        raise InputError(f'source_overrides must be like "{example}", or a JSON file, but is {overrides!r}.')
    return dict(overrides or {})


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
