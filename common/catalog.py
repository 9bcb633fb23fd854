"""Find and run the bundles: in a checkout, an installed wheel, or an exported bundle."""

import logging
from functools import cache
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from .errors import InputError, root_cause
from .settings import PATH_SETTINGS, as_choice, suggest

PACKAGE = Path(__file__).resolve().parent
BUNDLES = PACKAGE / "bundles" if (PACKAGE / "bundles").is_dir() else PACKAGE.parent / "bundles"
EXPORTED = PACKAGE.parents[1] if __package__ == "scripts.common" else None  # the bundle that holds this copy
DEFAULT_CHECKPOINT = EXPORTED / "models" / "model.pt" if EXPORTED else PACKAGE / "pretrained" / "prostate.pt"
METHODS = ("no_adap", "tent", "ttas_r", "ttas_rc", "ttas_rd", "latent_clone", "ssda_minus", "adami", "ttdae", "auto")


def bundle_folder(name: str) -> Path:
    return as_choice("the method", name, {method: BUNDLES / method for method in METHODS})


@cache
def config_keys(bundle: str, config: str) -> frozenset[str]:
    """The top-level ids of a bundle's config; none if it has no such config."""
    path = bundle_folder(bundle) / "configs" / f"{config}.yaml"
    return frozenset(ConfigParser.load_config_file(path) if path.exists() else ())


def make_inferer(method: str, **settings: Any) -> Any:
    """A bundle's inferer, with any of its settings, such as `profile`, `steps`, `priors` or `seed`."""
    parser = ConfigParser()
    parser.read_config((EXPORTED or bundle_folder(method)) / "configs" / "inference.yaml")
    known = [value[1:] for value in parser["inferer"].values() if str(value).startswith("@")]
    if "calibration" in settings:
        parser["inferer#calibration"] = settings.pop("calibration")
    for key in settings.keys() - known:
        raise InputError(f"the inferer of {method} has no setting '{key}'.{suggest(key, known)}")
    parser.update(_with_paths(settings))
    try:
        return parser.get_parsed_content("inferer")
    except RuntimeError as error:
        raise root_cause(error) from None


def run_bundle(name: str, config: str = "inference", **settings: Any) -> None:
    """Do in this process what `python -m monai.bundle run` does with one of our configs, ending included."""
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)  # it announces each run's logging set-up
    path = bundle_folder(name) / "configs" / f"{config}.yaml"
    workflow = ConfigWorkflow(str(path), logging_file=False, workflow_type=None, **_with_paths(settings))
    workflow.initialize()
    workflow.run()


def _with_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """MONAI would read `@site` or `site#2` as its own syntax, but leaves a `Path` alone."""
    texts = {key: value for key, value in settings.items() if key in PATH_SETTINGS and isinstance(value, str)}
    return settings | {key: Path(text) for key, text in texts.items() if text}
