"""The versions that a result depends on."""

import platform

import ignite
import monai
import numpy
import torch

__version__ = "0.2.0"


def versions() -> dict[str, str]:
    packages = {"monai": monai, "torch": torch, "pytorch-ignite": ignite, "numpy": numpy}
    own = {"tta-bundles": __version__, "python": platform.python_version()}
    return own | {name: str(package.__version__) for name, package in packages.items()}
