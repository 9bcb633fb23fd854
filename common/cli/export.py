"""`tta-bundles export`: a bundle that needs nothing of this project beside it."""

import json
import re
import shutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..catalog import DEFAULT_CHECKPOINT, PACKAGE, bundle_folder, make_inferer
from ..data.classes import Structure
from ..errors import InputError
from ..files import scratch, sha256
from ..folders import holding_folder
from ..models.loading import load_model
from ..models.stored import MODEL_FILE, StoredSegmenter
from ..models.weights import save_weights
from ..settings import as_flag, as_output_dir
from ..version import __version__, versions

_NOT_CODE = shutil.ignore_patterns("__pycache__", "__main__.py", "bundles", "cli", "experiments", "pretrained")


def export(
    name: str,
    output_dir: str,
    checkpoint: str | None = None,
    overwrite: bool = False,
    *,
    folds: Any = None,
    mirroring: bool | None = None,
    orientation: str | None = None,
) -> None:
    """Write OUTPUT_DIR/NAME, a self-contained bundle for MONAI Label or the Model Zoo.

    Args:
        name: the method, such as auto or ttas_rc.
        output_dir: for MONAI Label, the `model` folder of its monaibundle app.
        checkpoint: an nnU-Net model folder or a model.pt; by default the shipped prostate model.
        overwrite: replace an earlier export, with any model that was trained in it since.
        folds: of an nnU-Net, as in inference. So are mirroring and orientation.
    """
    source, model = (
        bundle_folder(name),
        load_model(checkpoint, folds=folds, mirroring=mirroring, orientation=orientation),
    )
    target = as_output_dir(as_output_dir(output_dir) / source.name)
    if target.exists() and not (target / "scripts" / "common").is_dir():
        raise InputError(f"'{target}' exists, and is not an exported bundle. Choose another output_dir.")
    if target.exists() and not as_flag("overwrite", overwrite):
        raise InputError(f"'{target}' exists. Choose another output_dir, or pass --overwrite true.")
    with holding_folder(target.parent), scratch(target.parent) as partial:
        _write(source, model, partial / "new")
        if target.exists():
            target.rename(partial / "old")
        (partial / "new").rename(target)
    print(f"Wrote {target}")
    try:
        make_inferer(name).check(model)
    except InputError as error:
        print(f"It cannot segment until it is trained: {error}")


def _write(source: Path, model: StoredSegmenter, folder: Path) -> None:
    shutil.copytree(source, folder)
    shutil.copytree(PACKAGE, folder / "scripts" / "common", ignore=_NOT_CODE)
    (folder / "scripts" / "__init__.py").touch()
    (folder / "models").mkdir()
    if (path := Path(str(model.path))).is_file() and sha256(path) == model.sha256:
        shutil.copyfile(path, folder / "models" / MODEL_FILE)
    else:  # a folder, or a choice of folds
        save_weights(model.state_dict(), folder / "models" / MODEL_FILE)
    for config in folder.glob("configs/*.yaml"):
        text = config.read_text().replace("_target_: common.", "_target_: scripts.common.")
        config.write_text(text.replace("the shipped prostate model", "this bundle's models/model.pt"))

    shipped = model.sha256 == sha256(DEFAULT_CHECKPOINT)
    meta_file, readme = folder / "configs" / "metadata.json", folder / "docs" / "README.md"
    metadata = _metadata(json.loads(meta_file.read_text()), model, shipped=shipped)
    meta_file.write_text(json.dumps(metadata, indent=4) + "\n")
    readme.write_text(_readme(readme.read_text("utf-8"), metadata, model.card.structures), "utf-8")
    if shipped:
        shutil.copyfile(DEFAULT_CHECKPOINT.with_name("README.md"), folder / "docs" / "data_license.txt")


def _metadata(template: dict[str, Any], model: StoredSegmenter, *, shipped: bool) -> dict[str, Any]:
    card, formats = model.card, template["network_data_format"]
    formats["inputs"]["image"] |= card.describe_input() | {"num_channels": card.channels}
    formats["outputs"]["pred"] |= {
        "spatial_shape": formats["inputs"]["image"]["spatial_shape"],
        "num_channels": len(card.codes) - card.overlapping,
        "channel_def": {"0": "background"} | {str(k): s.name for k, s in enumerate(card.structures, 1)},
    }
    packages = [*template["required_packages_version"], *card.packages]
    names, found = ", ".join(s.name for s in card.structures), versions()
    kept = {key: value for key, value in template.items() if shipped or key != "eval_metrics"}
    return kept | {
        "changelog": {__version__: f"Exported from tta-bundles {__version__}, with the model {model.sha256}."},
        "monai_version": _release(found["monai"]),
        "pytorch_version": _release(found["torch"]),
        "numpy_version": _release(found["numpy"]),
        "required_packages_version": {name: _release(version(name)) for name in packages},
        "description": f"{template['description'].partition(' The shapes')[0]} It segments: {names}.",
        "data_source": template["data_source"].partition(": ")[2] if shipped else "The exporter's own training data.",
    }


def _release(full: str) -> str:
    return full.partition("+")[0]  # PyPI has no local versions, such as 2.13.0+cpu


def _readme(text: str, metadata: dict[str, Any], structures: list[Structure]) -> str:
    """The bundle's title and summary, then what holds for this copy. The rest links into the checkout."""
    pins = {"torch": metadata["pytorch_version"], "monai": metadata["monai_version"]}
    pins |= metadata["required_packages_version"]
    summary = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", text.partition("```")[0])
    return f"""{summary}```sh
pip install {" ".join(f"{name}=={pin}" for name, pin in pins.items())}
python -m monai.bundle run --config_file configs/inference.yaml --dataset_dir SCANS --output_dir out
```

Every setting is explained at the top of its config. Each scan gets a mask on its own grid, and a report.
Mask values: 0 background, {", ".join(f"{s.code} {s.name}" for s in structures)}.
Under MONAI Label, those classes are numbered from 1, in this order.

Training data: {metadata["data_source"]}

`ckpt_export` gives the source network alone: **a TorchScript export does not adapt**.

{metadata["intended_use"]}
"""
