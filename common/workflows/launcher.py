"""The `run` item of every bundle."""

import ctypes
import platform
import re
import sys
import traceback

from monai.bundle import ConfigParser

from ..errors import InputError, describe, root_cause
from ..models.bundle.loader import Verbatim
from ..settings import as_path, suggest

# Top-level ids that MONAI itself looks up, so that no other item has to refer to them.
_HOST_IDS = {
    "_meta_",
    "bundle_root",
    "imports",
    "initialize",
    "run",
    "finalize",
    "save_execute_config",
    "displayable_configs",
}


def launch(workflow: str) -> None:
    """Build and run a workflow of the calling config, and end with one plain line if the user's input is wrong.

    MONAI wraps a component's exception before any item that refers to the component runs, and ignores overrides that
    it does not know. So this takes the workflow's id instead of a reference, and builds it under its own guard.

    Args:
        workflow: the id of the evaluator or trainer.
    """
    parser = _calling_parser()
    if "monailabel" in sys.modules:  # it brings its own subjects, and an exit would end its server
        parser.get_parsed_content(workflow).run()
        return
    keep_freed_memory()
    try:
        _refuse_unknown_settings(parser.get(), {workflow.split("::")[0]})
        if isinstance(overrides := parser.get("source_overrides"), dict):
            parser["source_overrides"] = Verbatim(overrides)
        for key in ("dataset_dir", "output_dir"):  # components let them be unset, so that MONAI can inspect a bundle
            as_path(key, parser.get_parsed_content(key), exists=False)
        parser.get_parsed_content(workflow).run()
    except Exception as error:
        cause = root_cause(error)
        if isinstance(cause, TypeError) and "unexpected keyword argument" in str(cause):  # as from `--inferer#stpes`
            raise SystemExit(f"error: {cause}. Check that override against the config file.") from None
        if isinstance(cause, InputError | OSError):
            raise SystemExit(f"error: {describe(error)}") from None
        raise


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again on the next step.

    This holds for the whole process, so only the command line asks for it.
    """
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(m_trim_threshold, 2**29)
        libc.mallopt(m_mmap_threshold, 2**25)


def _calling_parser() -> ConfigParser:
    """MONAI hands a component only its own arguments; the parser that is building it is further up the stack."""
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None))
    return next(owner for owner in owners if isinstance(owner, ConfigParser))


def _refuse_unknown_settings(config: dict, known: set[str]) -> None:
    known = known | set(re.findall(r"@(\w+)", str(config)))
    for key in config.keys() - known - _HOST_IDS:
        raise InputError(f"this bundle has no setting '{key}'.{suggest(key, known)} See the top of its config file.")
