"""`tta-bundles`: the jobs that `python -m monai.bundle run` cannot do."""

import fire

from .comparison.command import compare
from .datasets.command import prepare
from .demo import demo
from .errors import InputError
from .export import export
from .priors_file import priors


def main() -> None:
    try:
        fire.Fire(
            {command.__name__: command for command in (demo, export, prepare, compare, priors)}, name="tta-bundles"
        )
    except InputError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
