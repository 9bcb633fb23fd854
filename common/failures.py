"""Keep the traceback of an unexpected failure, and end a command with one plain line."""

import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError, describe, is_expected, root_cause
from .version import versions

LOG_FILE = "errors.log"


def explain(error: BaseException, folder: Path | None, subject: str = "the run") -> str:
    """`describe`, once an unexpected error's traceback is added to the folder's log, or else to a temporary one.

    The log has each exception's type and lines of code, but only the one message that the user is shown too.
    """
    line = describe(error)
    if is_expected(error):
        return line
    entry = [f"{time.strftime('%Y-%m-%d %H:%M:%S')} {subject}: {line}\n{versions()}\n"]
    link: BaseException | None = error
    while link:
        entry += ["Traceback (most recent call last):\n", *traceback.format_tb(link.__traceback__)]
        entry += [f"{type(link).__name__}\n"]
        link = link.__cause__ or link.__context__
    with suppress(OSError):  # the failure matters more than its log
        folder = folder if folder and folder.is_dir() else Path(tempfile.mkdtemp(prefix="tta-bundles-"))
        with (folder / LOG_FILE).open("a", encoding="utf-8", errors="replace") as log:
            log.write("".join(entry) + "\n")
        if not isinstance(root_cause(error), InputError):
            return f"{line.rstrip('.')}. This is unexpected: please report it, with '{folder / LOG_FILE}'."
    return line


@contextmanager
def plain_ending(folder: Path | None = None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SystemExit(f"error: {explain(error, folder)}") from None
