"""The versions that a result depends on."""

import hashlib
import platform
from functools import cache
from pathlib import Path

import ignite
import monai
import numpy
import torch

__version__ = "0.2.0"


def versions() -> dict[str, str]:
    packages = {"monai": monai, "torch": torch, "pytorch-ignite": ignite, "numpy": numpy}
    own = {"tta-bundles": __version__, "python": platform.python_version()}
    return own | {name: str(package.__version__) for name, package in packages.items()}


@cache
def code_sha256() -> str:
    """Of the code that makes masks and models, which differs between two commits that share a version number."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        if path.relative_to(package).parts[0] not in ("cli", "__main__.py"):  # an exported bundle lacks those
            digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()
