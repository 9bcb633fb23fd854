"""`tta-bundles`: the jobs that `python -m monai.bundle run` cannot do."""

import fire

from .demo import demo
from .errors import InputError
from .export import export
from .priors_file import priors


def main() -> None:
    try:
        fire.Fire({"demo": demo, "export": export, "priors": priors}, name="tta-bundles")
    except InputError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
