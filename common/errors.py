"""The error that a user can fix, and how to tell in one line why anything failed."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

OUT_OF_MEMORY = (
    "ran out of memory. Close other programs, crop the scan to the anatomy, or use a machine or a GPU with more."
)
# How torch, CUDA, ITK and C++ word it in a RuntimeError.
_NO_MEMORY = re.compile(r"out of memory|not enough memory|(can't|cannot|failed to) allocate|bad.alloc", re.IGNORECASE)


class InputError(ValueError):
    """A file or setting is wrong. The message is one line: what was found, what was expected, and the remedy."""


class UnreadableError(InputError):
    """A library failed on a file. Its traceback is kept, and its words are not."""


class SubjectsFailedError(InputError):
    """A cohort was run to its end, and some of its subjects, or `everyone`, failed."""

    everyone = False


def root_cause(error: BaseException) -> BaseException:
    """The `InputError` in a chain of wrapped exceptions or, failing that, the innermost exception."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def out_of_memory(error: BaseException) -> bool:
    cause = root_cause(error)
    if isinstance(cause, OSError):
        return cause.errno == errno.ENOMEM
    return isinstance(cause, MemoryError) or (isinstance(cause, RuntimeError) and bool(_NO_MEMORY.search(str(cause))))


def is_expected(error: BaseException) -> bool:
    """Whether its one line says all there is to know."""
    cause = root_cause(error)
    return out_of_memory(cause) or (isinstance(cause, InputError | OSError) and not isinstance(cause, UnreadableError))


def describe(error: BaseException) -> str:
    """One line that says why `error` happened."""
    if out_of_memory(cause := root_cause(error)):
        return OUT_OF_MEMORY
    if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
        return "the disk is full. Make room, and repeat the command."
    text = " ".join(str(cause).split())
    return text if isinstance(cause, InputError) else f"{type(cause).__name__}: {text}"


@contextmanager
def unquoted(name: object, failure: str) -> Iterator[None]:
    """Begin each error with a file's name, and drop what a library says, as that may quote a patient's header.

    Args:
        failure: what is said instead, after the name.
    """
    try:
        yield
    except InputError as error:
        raise type(error)(f"'{name}' {error}") from None
    except Exception as error:  # each library has its own ways to say "damaged"
        if out_of_memory(error):
            raise MemoryError from None
        if isinstance(error, OSError) and error.errno:
            raise
        raise UnreadableError(f"'{name}' {failure}") from None
