"""A bundle's inference config, changed so that only the parts that we use are built, and on the CPU."""

import inspect
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser
from monai.transforms import Compose, Identityd
from monai.utils import ensure_tuple

from ...data.description import read_json
from ...errors import InputError, describe, root_cause

_IDLE = {"SaveImage", "EnsureChannelFirst", "AsChannelFirst", "AddChannel", "EnsureType", "ToTensor", "ToDevice"}
_PROMPTS = re.compile(r"(?<!discardadd)guidance|deepgrow|vista|prompt|interaction", re.IGNORECASE)
_REORDERING = {"reverse_indexing": True, "as_closest_canonical": True, "affine_lps_to_ras": False}


class Load(Identityd):
    """Stands in for the bundle's `LoadImaged`."""


class Invert(Identityd):
    """Stands in for its `Invertd`."""

    def __init__(self, keys: Any, nearest_interp: Any = True) -> None:
        super().__init__(keys)
        self.nearest = dict(zip(self.keys, ensure_tuple(nearest_interp) * len(self.keys), strict=False))


class Save(Identityd):
    """Stands in for its `SaveImaged`, whose key is the mask's."""


def find_config(folder: Path) -> Path | None:
    configs = (folder / "configs" / f"inference.{suffix}" for suffix in ("json", "yaml", "yml"))
    return next(filter(Path.is_file, configs), None)


class Config:
    """`text` is the config after the user's overrides, as JSON."""

    def __init__(self, folder: Path, overrides: Mapping[str, Any]) -> None:
        self.path, meta_file = Path(str(find_config(folder))), folder / "configs" / "metadata.json"
        self.metadata = read_json(meta_file) if meta_file.exists() else {}
        self.parser = ConfigParser(_on_cpu(ConfigParser.load_config_file(self.path)))
        self.parser.update({"_meta_": {}, "bundle_root": str(folder), "device": "$torch.device('cpu')"})
        for key, value in overrides.items():
            self._override(str(key).replace("#", "::"), value)
        self.text = json.dumps(self.parser.get(), default=str)
        self._refuse_what_cannot_run()
        for id, kind in list(self.components()):
            self._replace(id, re.sub(r"(d|D|Dict)$", "", kind))
        self.parser["_meta_"] = self.metadata

    def components(self, node: Any = None, id: str = "") -> Iterator[tuple[str, str]]:
        """The id and the class name of everything that the config could build."""
        node = self.parser.get() if not id else node
        if isinstance(node, dict) and isinstance(node.get("_target_"), str):
            yield id, node["_target_"].rpartition(".")[2]
        children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
        for key, child in children:
            yield from self.components(child, f"{id}::{key}" if id else str(key))

    def arguments(self, owner: str, name: str) -> list[str]:
        """The ids of this argument of the components whose class name ends in `owner`."""
        return [f"{id}::{name}" for id, kind in self.components() if kind.endswith(owner) and name in self.parser[id]]

    def part(self, *ids: str) -> Any:
        """Build the first of these that it has."""
        for id in filter(self.parser.__contains__, ids):
            try:
                return self.parser.get_parsed_content(id)
            except Exception as error:
                raise InputError(f"its `{id}` cannot be built: {describe(error)}. {self._remedy(error)}") from None
        return None

    def transforms(self, *ids: str) -> list:
        part = self.part(*ids)
        return [] if part is None else [t for t in Compose(part).flatten().transforms if type(t) is not Identityd]

    def _override(self, id: str, value: Any) -> None:
        owner, _, name = id.rpartition("::")
        if owner not in self.parser or (
            not owner and name not in self.parser and name not in ("inferer", "network_def")
        ):
            raise InputError(f"source_overrides names '{id}', and its config has no '{owner or name}'.")
        if value is None and owner and not self._takes(owner, name):
            self.parser[owner].pop(name, None)
        else:
            self.parser[id] = value

    def _takes(self, id: str, name: str) -> bool:
        if not ConfigComponent.is_instantiable(self.parser[id]):
            return True
        target = ConfigComponent(self.parser[id]).resolve_module_name()
        built = locate(target) if isinstance(target, str) else target
        return callable(built) and name in inspect.signature(built).parameters

    def _remedy(self, error: Exception) -> str:
        stale = re.search(r"unexpected keyword argument '(\w+)'", str(root_cause(error)))
        owners = self.arguments("", stale[1]) if stale else []
        if ids := [id.replace("::", "#") for id in owners if not self._takes(*id.rsplit("::", 1))]:
            return f'If that argument is obsolete, drop it with --source_overrides "{dict.fromkeys(ids)}".'
        return "Its config can be changed with --source_overrides."

    def _refuse_what_cannot_run(self) -> None:
        if prompted := [kind for _, kind in self.components() if _PROMPTS.search(kind)]:
            raise InputError(
                f"it is a prompted model ({prompted[0]}), which needs clicks or class prompts beside the scan. Use an "
                "automatic segmentation model."
            )
        for name, value in _REORDERING.items():
            if re.search(rf'{name}("|\\")?\s*[:=]\s*"?{value}', self.text, re.IGNORECASE):
                raise InputError(f"its reader reorders the axes ({name}). Use a copy that does so with Orientationd.")

    def _replace(self, id: str, kind: str) -> None:
        if id not in self.parser or not isinstance(given := self.parser[id], dict):
            return  # it was inside something that is gone
        kept = {key: given[key] for key in ("keys", "_disabled_") if key in given}
        if kind == "Invert":
            self.parser[id] = kept | {"_target_": Invert, "nearest_interp": given.get("nearest_interp", True)}
        elif kind in ("LoadImage", *_IDLE) and "keys" in given:
            self.parser[id] = kept | {"_target_": {"LoadImage": Load, "SaveImage": Save}.get(kind, Identityd)}


def _on_cpu(node: Any) -> Any:
    """The model is built on the CPU, and its copies are moved to the run's device."""
    if isinstance(node, dict):
        return {key: _on_cpu(value) for key, value in node.items()}
    if isinstance(node, list):
        return [_on_cpu(value) for value in node]
    if not isinstance(node, str):
        return node
    named = re.sub(r"""(^|f?['"])cuda(:[^'"]+)?($|['"])""", r"\1cpu\3", node)
    return re.sub(r"\.cuda\([^()]*\)", ".cpu()", named)
