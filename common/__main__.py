"""`tta-bundles`: the jobs that `python -m monai.bundle run` cannot do."""

import functools
import inspect
import sys
from collections.abc import Callable

import fire
from fire.decorators import SetParseFn
from fire.parser import DefaultParseValue

from .cli.comparison.command import compare
from .cli.datasets.command import prepare
from .cli.demo import demo
from .cli.doctor import doctor
from .cli.export import export
from .cli.priors import priors
from .failures import plain_ending
from .settings import PATH_SETTINGS
from .workflows.typed_paths import as_typed

PATHS = PATH_SETTINGS | {"experiment", "oracle", "output", "src", "dir"}


def main() -> None:
    commands: list[Callable] = [demo, export, prepare, compare, priors, doctor]
    if not {"-h", "--help"} & set(sys.argv):  # fire would list what it notes on a function as a subcommand
        for command in commands:
            for name in PATHS & inspect.signature(command).parameters.keys():
                SetParseFn(functools.partial(_parse, name), name)(command)
    with plain_ending():
        fire.Fire({command.__name__: command for command in commands}, name="tta-bundles")


def _parse(name: str, text: str) -> object:
    value = as_typed(name, text)
    return DefaultParseValue(text) if isinstance(value, str) or (text == "True" and text not in sys.argv) else value


if __name__ == "__main__":
    main()
