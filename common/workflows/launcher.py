"""The `run` item of every bundle."""

import ctypes
import itertools
import os
import platform
import re
import sys
import traceback

from monai.bundle import ConfigParser

from ..errors import InputError, root_cause
from ..failures import plain_ending
from ..folders import holding_folder
from ..models.bundle.loader import Verbatim
from ..settings import as_output_dir, as_path, suggest
from .typed_paths import restore_paths
from .viewer import under_label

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
    """Build and run a workflow of the calling config, and end with one plain line if it fails.

    MONAI wraps a component's exception before any item that refers to the component runs, and ignores overrides that
    it does not know. So this takes the workflow's id instead of a reference, and builds it under its own guard.

    Args:
        workflow: the id of the evaluator or trainer.
    """
    parser, typed = _caller()
    if under_label():  # it brings its own subjects, and an exit would end its server
        parser.get_parsed_content(workflow).run()
        return
    keep_freed_memory()
    with plain_ending():
        restore_paths(parser, typed)
        _refuse_unknown_settings(parser.get(), {workflow.split("::")[0]})
        if isinstance(overrides := parser.get("source_overrides"), dict):
            parser["source_overrides"] = Verbatim(overrides)
        # Components let these two be unset, so that MONAI can inspect a bundle.
        as_path("dataset_dir", parser.get_parsed_content("dataset_dir"), exists=False)
        folder = as_output_dir(parser.get_parsed_content("output_dir"))
        with holding_folder(folder), plain_ending(folder):
            _run(parser, workflow)


def _run(parser: ConfigParser, workflow: str) -> None:
    try:
        parser.get_parsed_content(workflow).run()
    except RuntimeError as error:
        cause = root_cause(error)
        if isinstance(cause, TypeError) and "unexpected keyword argument" in str(cause):  # as from `--inferer#stpes`
            raise InputError(f"{cause}. Check that override against the config file.") from None
        raise


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, only to fault it in again on the next step.

    The largest go back all the same, so torch is asked for huge pages, which it grants until it has made a tensor.
    This holds for the whole process, so only the command line asks for it.
    """
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    if platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(m_trim_threshold, 2**29)
        libc.mallopt(m_mmap_threshold, 2**25)


def _caller() -> tuple[ConfigParser, list[str]]:
    """The parser that is building this component, and the command line, if that is where its overrides came from.

    MONAI hands a component only its own arguments, so both are found further up the stack.
    """
    frames = [frame for frame, _ in traceback.walk_stack(None)]
    parser = next(owner for frame in frames if isinstance(owner := frame.f_locals.get("self"), ConfigParser))
    calls = itertools.pairwise(frame.f_globals.get("__name__") for frame in frames)
    return parser, sys.argv[1:] if ("monai.bundle.scripts", "fire.core") in calls else []


def _refuse_unknown_settings(config: dict, known: set[str]) -> None:
    known = known | set(re.findall(r"@(\w+)", str(config)))
    for key in config.keys() - known - _HOST_IDS:
        raise InputError(f"this bundle has no setting '{key}'.{suggest(key, known)} See the top of its config file.")
