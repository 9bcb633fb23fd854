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
def code_sha256(*folders: str, but: tuple[str, ...] = ("cli/", "bundles/", "__main__")) -> str:
    """Of the code in some folders or, by default, of all that makes masks. Commits differ, where versions may not."""
    package, digest = Path(__file__).parent, hashlib.sha256()
    for path in sorted((*package.rglob("*.py"), *package.rglob("*.json"))):
        name = path.relative_to(package).as_posix()
        if name.startswith(folders or "") and not name.startswith(but):
            digest.update(path.read_text("utf-8").encode())
    return digest.hexdigest()
