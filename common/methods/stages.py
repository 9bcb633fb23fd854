"""Tell the user how to add a part that a method needs and the model lacks."""

import shlex

from ..catalog import BUNDLES, EXPORTED
from ..errors import InputError
from ..models.segmenter import Segmenter


def lacking(model: Segmenter, lack: str, bundle: str, data: str) -> InputError:
    if model.path is None:
        return InputError(f"the network {lack}. Only a checkpoint or a source_bundle can be given one. Try auto.")
    config = (EXPORTED.parent if EXPORTED else BUNDLES) / bundle / "configs" / "train.yaml"
    return InputError(
        f"{model.option()} '{model.path}' {lack}. Make one that fits with: python -m monai.bundle run --config_file "
        f"{shlex.quote(str(config))} --{model.option()} {shlex.quote(model.path)} --dataset_dir {data} "
        "--output_dir NEW_FOLDER"
    )
