"""What our training adds to somebody else's model. It is one more file in a copy of their folder, which their own
tools go on reading."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import scratch, sha256
from .segmenter import ADDED, PARTS, Segmenter
from .stored import FORMAT_VERSION, current
from .weights import load_weights, save_weights

ADDITIONS_FILE = "tta_bundles.ckpt"

Copier = Callable[[Path, Path], object]  # from a file of the source, to its place in the copy


@dataclass(frozen=True)
class Additions:
    """Empty for a folder that has none.

    Attributes:
        card: the entries of `ADDED`.
        settings: what the model was loaded with in training, and so is loaded with by default.
    """

    weights: dict[str, Any] = field(default_factory=dict)
    card: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    sha256: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Additions":
        if not (path := folder / ADDITIONS_FILE).exists():
            return cls()
        weights = load_weights(path)
        fields = current(weights.pop("_extra_state"))
        return cls(weights, fields["card"], fields["settings"], sha256(path))

    def add_to(self, model: Segmenter) -> None:
        model.assemble(replace(model.card, **self.card), model.segmenter)
        for name, part in model.named_children():
            if name not in PARTS:
                continue
            if any(f"{name}.{key}" not in self.weights for key in part.state_dict()):
                raise InputError(f"its {ADDITIONS_FILE} was trained with another network. Train again, or remove it.")
            part.load_state_dict({key: self.weights[f"{name}.{key}"] for key in part.state_dict()})


def check_copy(model: Segmenter, files: Iterable[Path], folder: Path) -> None:
    """Refuse to write into the model's own folder, or over anything that `save_copy` did not write."""
    source = Path(str(model.path))
    if folder.resolve().is_relative_to(source.resolve()) or source.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            f"output_dir '{folder}' overlaps the model '{source}', which is never changed. Choose another."
        )
    names = {file.relative_to(source).parts[0] for file in files} | {path.name for path in folder.glob("fold_*")}
    for name in sorted(names - set(_copied(folder))):
        if (folder / name).exists():
            raise InputError(f"'{folder / name}' is in the way of the model's copy. Choose another output_dir.")


def save_copy(model: Segmenter, files: Mapping[Path, Copier], settings: dict[str, Any], folder: Path) -> Path:
    """Copy these files of the model's own folder, each in its own way, and write its additions beside them, last.

    An earlier copy in `folder` is replaced whole, so that none of its folds can join the new model.
    """
    source, state = Path(str(model.path)), model.state_dict()
    weights = {key: value for key, value in state.items() if key.partition(".")[0] in PARTS}
    card = {name: vars(model.card)[name] for name in ADDED}
    with scratch(folder) as partial:
        new, old = partial / "new", partial / "old"
        old.mkdir()
        for file, copy in files.items():
            (target := new / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            copy(file, target)
        names = sorted({path.name for path in new.iterdir()} - {ADDITIONS_FILE})
        extra = {"format_version": FORMAT_VERSION, "card": card, "settings": settings, "copied": names}
        save_weights(weights | {"_extra_state": extra}, new / ADDITIONS_FILE)
        for path in list(folder.iterdir()):
            if path.name in (*names, *_copied(folder)):
                path.rename(old / path.name)
        for name in (*names, ADDITIONS_FILE):
            (new / name).replace(folder / name)
    return folder


def _copied(folder: Path) -> list[str]:
    path = folder / ADDITIONS_FILE
    return load_weights(path)["_extra_state"]["copied"] if path.exists() else []
