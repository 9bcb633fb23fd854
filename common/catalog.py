"""Find and run the bundles, in a checkout or an installed wheel."""

import logging
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

_PACKAGE = Path(__file__).parent
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"
METHODS = ("no_adap", "tent", "ttas_r", "ttas_rc", "ttas_rd", "latent_clone", "ssda_minus")


def run_bundle(name: str, config: str = "inference", **settings: Any) -> None:
    """Do in this process what `python -m monai.bundle run` does with one of our configs, ending included."""
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)  # it announces each run's logging set-up
    path = BUNDLES / name / "configs" / f"{config}.yaml"
    workflow = ConfigWorkflow(str(path), logging_file=False, workflow_type=None, **settings)
    workflow.initialize()
    workflow.run()
