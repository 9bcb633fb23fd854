"""Give each path setting the user's own text.

fire reads a value as Python (`site#2` is `site`, and `2024_02` a number), and MONAI takes `@site` for a reference.
Both leave a `Path` alone.
"""

import ast
import contextlib
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from ..settings import PATH_SETTINGS, as_path


def restore_paths(parser: ConfigParser, arguments: Sequence[str]) -> None:
    """From the command line's `arguments`, and else from what MONAI has made of the config's text."""
    typed = _values(arguments)
    for key in PATH_SETTINGS & parser.get().keys():
        value = parser[key]
        if key in typed and isinstance(path := as_typed(key, typed[key]), Path):
            parser[key] = path
        elif isinstance(value, str) and value.startswith("@") and value[1:] not in parser:
            parser[key] = as_path(key, value, exists=False)


def as_typed(key: str, text: str) -> Any:
    """The path that a word of the command line names, or else that word: a mode, a mapping, or no value."""
    if text and Path(text).exists() and (key, text) not in itertools.product(["tags"], ["labels", "estimated"]):
        return Path(text)
    if text[:1] in ("'", '"'):  # quoted for fire as well as for the shell
        with contextlib.suppress(SyntaxError, ValueError):
            text = str(ast.literal_eval(text))
    is_mapping = key in ("priors", "source_overrides") and not text.lower().endswith(".json")
    is_mode = key == "tags" and text.lower() in ("labels", "estimated")
    is_unset = not text or (text == "None" and not key.startswith("output"))
    return text if is_mapping or is_mode or is_unset or text.startswith("$@") else Path(text)


def _values(arguments: Sequence[str]) -> dict[str, str]:
    """Of `--key value` and `--key=value`."""
    values = {}
    for word, following in itertools.zip_longest(arguments, arguments[1:], fillvalue="--"):
        key, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and (equals or not following.startswith("--")):
            values[key.replace("-", "_")] = value if equals else following
    return values
