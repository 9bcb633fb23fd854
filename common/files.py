"""Hash files, and write them whole or not at all."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL = ".partial-"  # begins the name of a folder whose files are not finished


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
def scratch(parent: Path) -> Iterator[Path]:
    """A hidden folder, from which finished files can be moved into `parent` at once."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=parent) as folder:
        yield Path(folder)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a place to write `path`, and move it from there once the block has succeeded and it is on the disk.

    Files written beside it, such as a detached header's data, are moved first.
    """
    with scratch(path.parent) as folder:
        yield folder / path.name
        files = sorted(folder.iterdir(), key=lambda file: file.name == path.name)
        for file in files:
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())  # a network drive may tell only now that it is full
        for file in files:
            file.replace(path.parent / file.name)
