"""What MONAI Label's viewers need. They take a mask as bytes, with the classes numbered from 1."""

import logging
import sys
from collections.abc import Mapping
from typing import Any


def under_label() -> bool:
    return "monailabel" in sys.modules


def from_viewer(data: Mapping[Any, Any]) -> bool:
    """Whether MONAI Label brought this scan, to segment or to train on."""
    return "subject" not in data and ("image_path" in data or under_label())


def with_message(report: dict[str, Any]) -> dict[str, Any]:
    """The report, led by one line for a person. Slicer prints it in its console, and the server logs the line."""
    message = " ".join([f"Quality {report['quality']:.2f} of 1.", *report["warnings"]])
    logging.getLogger(__name__).log(logging.WARNING if report["warnings"] else logging.INFO, message)
    return {"message": message} | report
