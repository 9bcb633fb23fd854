"""Hash files, and write them whole or not at all."""

import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sha256(*paths: Path) -> str:
    """The SHA-256 of the files' bytes, one file after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def digest(*parts: object) -> str:
    """The SHA-256 of plain data."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write `path` in a hidden folder, and move it out once the block has succeeded.

    Files written beside it, such as a detached header's data, are moved first.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
        yield Path(folder) / path.name
        for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.parent / file.name)
