"""Hold an output folder for one run."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import InputError
from .files import PARTIAL
from .ranks import gather, rank

LOCK_FILE = ".tta-bundles.lock"


@contextmanager
def holding_folder(folder: Path) -> Iterator[None]:
    """Refuse a folder that another run holds, and clear away what a killed one left half written.

    The system frees the lock of a process that dies. The ranks of one `torchrun` share the first one's. A folder that
    had to be made, and is still empty, is removed again.
    """
    with ExitStack() as held:
        taken = False
        if not rank():
            for made in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
                held.callback(_remove_if_empty, made)
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / LOCK_FILE, timeout=0))
                held.callback(_unlink, folder / LOCK_FILE)
                sweep(folder)
            except Timeout:
                taken = True
        if any(gather([taken])):
            raise InputError(f"'{folder}' is in use by another run. Wait for it to end, or choose another output_dir.")
        yield


def contents(folder: Path) -> list[Path]:
    """What a folder holds beside its lock."""
    return [path for path in folder.glob("*") if path.name != LOCK_FILE]


def sweep(folder: Path) -> None:
    for leftover in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(leftover, ignore_errors=True)


def _unlink(path: Path) -> None:
    with suppress(OSError):  # Windows keeps an open file, and there filelock removes it
        path.unlink()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
