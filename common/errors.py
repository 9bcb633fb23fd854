"""The error that a user can fix, and how to find it under MONAI's wrapping."""


class InputError(ValueError):
    """A file or setting is wrong. The message is one line: what was found, what was expected, and the remedy."""


class SubjectsFailedError(InputError):
    """A cohort was run to its end, and some of its subjects, or `everyone`, failed."""

    everyone = False


def root_cause(error: BaseException) -> BaseException:
    """The `InputError` in a chain of wrapped exceptions or, failing that, the innermost exception."""
    while not isinstance(error, InputError) and error.__cause__ is not None:
        error = error.__cause__
    return error


def describe(error: BaseException) -> str:
    """One line that says why `error` happened."""
    cause = root_cause(error)
    text = " ".join(str(cause).split())
    return text if isinstance(cause, InputError) else f"{type(cause).__name__}: {text}"
