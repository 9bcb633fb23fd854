"""Load an nnU-Net v2 model folder without running anything from it."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from ...data.description import read_json
from ...errors import InputError
from ...files import digest, sha256
from ...settings import as_flag
from ..additions import Additions, Copier, check_copy, save_copy
from ..stored import StoredSegmenter
from ..weights import unwrapped
from .card import Folds, NnUNetCard
from .classes import read_postprocessing, read_structures
from .files import copy_with_weights, copy_without_cases, read_checkpoint, without_cases
from .plans import Plans

CHECKPOINT = "checkpoint_final.pth"

FoldChoice = str | int | Sequence[str | int] | None


class NnUNet(StoredSegmenter):
    """`files` are those of its folder that it was read from; none if it came from an exported `model.pt`."""

    if TYPE_CHECKING:  # TorchScript would try to compile it
        card: NnUNetCard

    def __init__(self, card: NnUNetCard) -> None:
        super().__init__(card)
        self.files: list[Path] = []

    def members(self, *, finetuned: bool = False) -> list[nn.Module]:
        (folds,) = super().members(finetuned=finetuned)
        return list(folds.children())

    def check_destination(self, folder: Path, *, retrained: bool = False) -> None:
        if self.files:
            check_copy(self, self.files, folder)
        else:
            super().check_destination(folder, retrained=retrained)

    def save(self, folder: Path, *, retrained: bool = False) -> Path:
        if not self.files:
            return super().save(folder)
        files: dict[Path, Copier] = dict.fromkeys(self.files, shutil.copyfile)
        if retrained:
            files |= {path: copy_without_cases for path in files if path.name in ("dataset.json", "summary.json")}
            for fold, network in zip(self.card.folds, self.members(), strict=True):
                files[Path(str(self.path)) / fold / CHECKPOINT] = partial(copy_with_weights, network)
        return save_copy(self, files, {"orientation": self.card.orientation}, folder)

    def choose(self, folds: FoldChoice, mirroring: object, orientation: str | None) -> None:
        """Apply the user's settings. One that is None stays as it is."""
        chosen = self.card.folds if folds is None else _choose_folds(folds, self.card.folds)
        self.card = replace(
            self.card,
            folds=chosen,
            mirroring=self.card.mirroring if mirroring is None else as_flag("mirroring", mirroring),
            orientation=self.card.orientation if orientation is None else _as_orientation(orientation),
        )
        for networks in filter(None, (self.segmenter, self.finetuned)):
            assert isinstance(networks, Folds)
            for fold in set(networks) - set(chosen):
                del networks[fold]
        self.sha256 = digest(self.sha256, chosen, self.card.mirroring, self.card.orientation)


def load_folder(folder: Path, folds: FoldChoice) -> NnUNet:
    """With just these folds; by default, as nnU-Net does, every numbered one, else `fold_all`."""
    present = sorted(path.parent.name for path in folder.glob(f"fold_*/{CHECKPOINT}"))
    if not present:
        best = " If training was stopped on purpose, copy checkpoint_best.pth to that name."
        raise InputError(f"it has no fold_*/{CHECKPOINT}.{best * any(folder.glob('fold_*/checkpoint_best.pth'))}")
    numbered = [fold for fold in present if fold.removeprefix("fold_").isdigit()]
    chosen = _choose_folds(folds, present) if folds is not None else numbered or present
    files = [folder / "plans.json", folder / "dataset.json", *(folder / fold / CHECKPOINT for fold in chosen)]
    if not files[1].exists():
        raise InputError("it has no dataset.json, which names its labels. Copy the whole model folder.")
    summaries = [path for fold in chosen if (path := folder / fold / "validation" / "summary.json").exists()]
    cleaning = [*folder.glob("postprocessing.json"), *sorted(folder.glob("crossval_results*/postprocessing.json"))][:1]

    plans, dataset, first = read_json(files[0]), read_json(files[1]), read_checkpoint(files[2])
    planned = Plans(plans, dataset, configuration := first["init_args"]["configuration"])
    largest_components = [step for path in cleaning for step in read_postprocessing(path)]
    model = NnUNet(
        NnUNetCard(
            structures=read_structures(planned, summaries, largest_components),
            overlapping=planned.labels.has_regions,
            ignore=planned.labels.ignore_label,
            channels=len(planned.channel_names),
            channel_names=[str(planned.channel_names[key]) for key in sorted(planned.channel_names, key=int)],
            plans=plans,
            dataset=without_cases(dataset),
            configuration=configuration,
            folds=chosen,
            trained_mirrors=[int(axis) for axis in first.get("inference_allowed_mirroring_axes") or ()],
            largest_components=largest_components,
        )
    )
    for network, path in zip(model.members(), files[2:], strict=True):
        _fill(network, first if path is files[2] else read_checkpoint(path))
    additions = Additions.read(folder)
    additions.add_to(model)
    model.card = replace(model.card, **additions.settings)
    model.files = [*files, *summaries, *cleaning, *folder.glob("dataset_fingerprint.json")]
    model.path, model.sha256 = str(folder), digest(sha256(*files, *summaries, *cleaning), additions.sha256)
    return model


def _fill(network: nn.Module, checkpoint: dict[str, Any]) -> None:
    try:
        network.load_state_dict(unwrapped(checkpoint["network_weights"]))
    except RuntimeError:
        raise InputError(
            f"its weights do not fit the network of its plans, so its trainer, {checkpoint.get('trainer_name')}, built "
            "another. No code is run from a checkpoint: wrap that network as a source_bundle."
        ) from None


def _choose_folds(folds: FoldChoice, present: list[str]) -> list[str]:
    names = re.findall(r"[^\s,;\[\]()'\"]+", str(folds).lower())
    chosen = sorted({f"fold_{name.removeprefix('fold_')}" for name in names})
    if not chosen or set(chosen) - set(present):
        options = ",".join(fold.removeprefix("fold_") for fold in present)
        raise InputError(f"folds is {folds!r}, and the model has the folds {options}. Name some of those.")
    return chosen


def _as_orientation(value: object) -> str:
    codes = str(value).strip().upper()
    if len(codes) != 3 or not all(set(codes) & set(pair) for pair in ("LR", "AP", "SI")):
        raise InputError(f"orientation must be three axis codes, such as LPS or RAS, but is {value!r}.")
    return codes
