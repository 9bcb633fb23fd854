"""Find and run the bundles, in a checkout or an installed wheel."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

_PACKAGE = Path(__file__).parent
BUNDLES = _PACKAGE / "bundles" if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent / "bundles"
METHODS = ("no_adap", "tent", "ttas_r", "ttas_rc", "ttas_rd", "latent_clone", "ssda_minus")


def run_bundle(name: str, config: str = "inference", **settings: Any) -> None:
    """Do in this process what `python -m monai.bundle run` does with one of our configs, ending included."""
    settings = {key: str(value) if isinstance(value, Path) else value for key, value in settings.items()}
    configs = BUNDLES / name / "configs"
    workflow = ConfigWorkflow(
        str(configs / f"{config}.yaml"), workflow_type="train" if config == "train" else "infer", **settings
    )
    workflow.initialize()
    workflow.run()
