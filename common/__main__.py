"""`tta-bundles`: the jobs that `python -m monai.bundle run` cannot do."""

import fire

from .cli.comparison.command import compare
from .cli.datasets.command import prepare
from .cli.demo import demo
from .cli.export import export
from .cli.priors import priors
from .errors import InputError


def main() -> None:
    try:
        fire.Fire(
            {command.__name__: command for command in (demo, export, prepare, compare, priors)}, name="tta-bundles"
        )
    except InputError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
