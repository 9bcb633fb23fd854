"""Read nnU-Net's plans. nnU-Net imports whatever they name, so every name is looked up in a list here instead."""

import copy
import importlib
import warnings
from typing import Any

from torch import nn

from ...errors import InputError

NETWORKS = ("PlainConvUNet", "ResidualEncoderUNet", "ResidualUNet")
LAYERS = {
    *(f"{kind}{dims}d" for kind in ("Conv", "InstanceNorm", "BatchNorm", "Dropout") for dims in (2, 3)),
    *("Dropout", "LeakyReLU", "ReLU", "PReLU", "ELU", "GELU", "SiLU", "Mish"),
}
READERS = {"SimpleITKIO": None, "NibabelIO": None, "SimpleITKIOWithReorient": "RAS", "NibabelIOWithReorient": "RAS"}
NORMALIZATIONS = ("ZScoreNormalization", "CTNormalization", "NoNormalization", "RescaleTo01Normalization")
RESAMPLERS = {"resample_data_or_seg_to_shape": 3, "resample_torch_fornnunet": 1}  # with their default spline order


def library(module: str) -> Any:
    """A module of the `nnunet` extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"it is an nnU-Net model, which needs {error.name}. Install it with: pip install tta-bundles[nnunet]"
        ) from None


class Plans:
    """One configuration of the plans, with nnU-Net's own readers of it and of the labels.

    Attributes:
        reoriented: the axis codes that its reader lays every file out in, if it does.
    """

    def __init__(self, plans: dict[str, Any], dataset: dict[str, Any], name: str) -> None:
        self.manager = library("nnunetv2.utilities.plans_handling.plans_handler").PlansManager(copy.deepcopy(plans))
        with warnings.catch_warnings(action="ignore"):  # it announces that it converts old plans
            self.configuration = self.manager.get_configuration(name)
        self.entries: dict[str, Any] = self.configuration.configuration
        if previous := self.configuration.previous_stage_name:
            raise InputError(
                f"'{name}' is a cascade, which also takes the masks of '{previous}', and is not supported. Pass the "
                f"folder of '{previous}' or of '3d_fullres'."
            )
        reader = plans["image_reader_writer"]
        if reader == "NaturalImage2DIO" or "RGBTo01Normalization" in self.entries["normalization_schemes"]:
            raise InputError("it is a model for 2D photographs, and not for scans. Use nnU-Net's own command.")
        self.reoriented = READERS[_allowed("reader", reader, READERS)]
        _allowed("label manager", plans.get("label_manager", "LabelManager"), ["LabelManager"])
        _allowed("preprocessor", self.entries["preprocessor_name"], ["DefaultPreprocessor"])
        for scheme in self.entries["normalization_schemes"]:
            _allowed("normalization", scheme, NORMALIZATIONS)
        self.resampling("data")
        if self.resampling("probabilities")["order"] > 1:
            raise InputError("its plans resample probabilities with a spline, which is not supported. Set order to 1.")
        handling = library("nnunetv2.utilities.label_handling.label_handling")
        self.labels = handling.LabelManager(dataset["labels"], dataset.get("regions_class_order"))
        self.channel_names = dict(dataset.get("channel_names") or dataset["modality"])

    def resampling(self, what: str) -> dict[str, Any]:
        """The settings for resampling `data` or `probabilities`."""
        name = _allowed("resampling function", self.entries[f"resampling_fn_{what}"], RESAMPLERS)
        defaults = {"order": RESAMPLERS[name], "order_z": 0, "force_separate_z": None}
        settings = defaults | self.entries[f"resampling_fn_{what}_kwargs"]
        if (
            settings.get("mode", "linear") != "linear"
            or settings.get("aniso_axis_mode", "nearest-exact") != "nearest-exact"
        ):
            raise InputError(f"its plans resample with {settings}, which is not supported. Use nnU-Net's own command.")
        return settings

    def build(self) -> nn.Module:
        """One fold's network, without deep supervision."""
        architecture = self.entries["architecture"]
        package, _, name = architecture["network_class_name"].rpartition(".")
        if not package.startswith("dynamic_network_architectures.") or name not in NETWORKS:
            _allowed("network", architecture["network_class_name"], NETWORKS, refuse=True)
        arguments = copy.deepcopy(architecture["arch_kwargs"])
        for key in architecture["_kw_requires_import"]:
            if path := arguments[key]:
                layer = path.rpartition(".")[2] if path.startswith("torch.nn.") else path
                arguments[key] = vars(nn)[_allowed("layer", layer, LAYERS)]
        network = vars(library("dynamic_network_architectures.architectures.unet"))[name]
        sizes = {"input_channels": len(self.channel_names), "num_classes": self.labels.num_segmentation_heads}
        return network(**arguments | sizes | {"deep_supervision": False})


def _allowed(kind: str, name: str, options: Any, *, refuse: bool = False) -> str:
    if refuse or name not in options:
        raise InputError(
            f"its plans name the {kind} '{name}'. No code is run from a checkpoint, so only nnU-Net's own "
            f"{', '.join(sorted(options))} can be used. Wrap any other model as a source_bundle."
        )
    return name
