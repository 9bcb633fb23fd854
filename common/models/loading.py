"""Find out what kind of model the settings name, and load it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from ..catalog import DEFAULT_CHECKPOINT, EXPORTED
from ..errors import InputError, describe, out_of_memory
from ..files import sha256
from ..settings import as_path
from .bundle.config import find_config
from .bundle.loader import load_bundle
from .nnunet.card import NnUNetCard
from .nnunet.model import FoldChoice, NnUNet, load_folder
from .own.card import Card
from .own.model import Model
from .segmenter import Segmenter
from .stored import MODEL_FILE, StoredSegmenter, current
from .weights import bare_weights, load_weights


def load_model(
    checkpoint: str | Path | None = None,
    *,
    folds: FoldChoice = None,
    mirroring: bool | str | None = None,
    orientation: str | None = None,
) -> StoredSegmenter:
    """A `model.pt` or an nnU-Net folder, in eval mode on the CPU; by default the exported or the shipped model.

    Args:
        folds, mirroring, orientation: for an nnU-Net.
    """
    if checkpoint is None and EXPORTED and (others := set(EXPORTED.glob("models/*.pt")) - {DEFAULT_CHECKPOINT}):
        raise InputError(f"MONAI Label may load '{min(others)}' in the place of model.pt. Move it out of models/.")
    path = as_path("checkpoint", DEFAULT_CHECKPOINT if checkpoint is None else checkpoint)
    try:
        with torch.random.fork_rng(devices=[]):  # building a network draws its first weights
            model = _from_folder(path, folds) if path.is_dir() else _from_file(path)
        if isinstance(model, NnUNet):
            model.choose(folds, mirroring, orientation)
    except InputError as error:
        raise InputError(f"checkpoint '{path}' cannot be used: {error}") from error
    except (AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if out_of_memory(error):
            raise
        raise InputError(f"checkpoint '{path}' is damaged ({describe(error)[:200]}). Copy it again.") from error
    if not isinstance(model, NnUNet):
        _refuse("an nnU-Net", folds=folds, mirroring=mirroring, orientation=orientation)
    return model.eval()


def load_network(
    checkpoint: str | None = None,
    source_bundle: str | None = None,
    label_codes: Mapping[str, Any] | None = None,
    source_overrides: Any = None,
    **nnunet: Any,
) -> Segmenter:
    """The model that a run's settings name. `nnunet` are the keywords of `load_model`."""
    if source_bundle is None:
        _refuse("a source_bundle", label_codes=label_codes, source_overrides=source_overrides)
        return load_model(checkpoint, **nnunet)
    if checkpoint is not None:
        raise InputError("checkpoint and source_bundle both name a model. Pass only one of them.")
    _refuse("an nnU-Net", **nnunet)
    path = as_path("source_bundle", source_bundle).resolve()
    try:
        if path.is_file():
            _from_file(path)  # to say what it is
        if not find_config(path):
            other = path.is_file() or (path / "plans.json").exists() or (path / MODEL_FILE).exists()
            raise InputError(
                "it has no configs/inference.json or .yaml. "
                + ("It is no bundle: pass it as --checkpoint." if other else "Pass the bundle's folder.")
            )
        return load_bundle(path, label_codes, source_overrides).eval()
    except Exception as error:  # its config can run anything, and so raise anything
        raise InputError(f"source_bundle '{path}' cannot be used: {describe(error)}") from None


def _refuse(owner: str, **settings: Any) -> None:
    for name in (name for name, value in settings.items() if value is not None):
        raise InputError(f"{name} is only for {owner}, and this model is none. Remove it.")


def _from_folder(folder: Path, folds: FoldChoice) -> StoredSegmenter:
    if (folder / "plans.json").exists():
        return load_folder(folder, folds)
    if (folder / MODEL_FILE).exists():
        return _from_file(folder / MODEL_FILE)
    if (folder.resolve().parent / "plans.json").exists():
        raise InputError(f"it is one fold of an nnU-Net. Pass the folder above it, with --folds {folder.name[5:]}.")
    if (folder / "plans.pkl").exists():
        raise InputError("it is a model of nnU-Net v1, whose plans are pickled code. Only nnU-Net v2 is read.")
    if find_config(folder):
        raise InputError("it is a MONAI bundle, whose config is code. If you trust it, pass it as --source_bundle.")
    if inside := sorted(path.parent for pattern in ("*/plans.json", "*/*/plans.json") for path in folder.glob(pattern)):
        names = ", ".join(f"'{path}'" for path in inside[:5])
        raise InputError(f"it holds nnU-Net model folders, and is not one itself. Pass one of them: {names}.")
    raise InputError(f"it holds neither a {MODEL_FILE} nor an nnU-Net's plans.json. Check the path.")


def _from_file(path: Path) -> StoredSegmenter:
    state = load_weights(path)
    if not isinstance(state, Mapping):
        raise InputError(f"it holds a {type(state).__name__}, and is not a model.pt from one of our train.yaml.")
    if "network_weights" in state:
        raise InputError("it is one fold's weights of an nnU-Net. Pass the model's folder, which has its plans.json.")
    if "_extra_state" not in state:
        raise bare_weights(path)
    fields = current(state["_extra_state"])
    model = NnUNet(NnUNetCard.from_dict(fields)) if fields.get("kind") == "nnunet" else Model(Card.from_dict(fields))
    model.load_state_dict(state)
    model.path, model.sha256 = str(path), sha256(path)
    return model
