"""The datalist on which an experiment adapts a model to a site. It holds only the labels that the model is given."""

import random
from pathlib import Path

from ...data.subjects import Subject
from ...errors import InputError
from ...reporting.site_report import SUMMARY
from ...reporting.tables import Table, as_text
from ...settings import as_count
from ...training.split import from_folder
from .experiment import Spec

SITE_BUNDLES = ("auto", "adami")
SITE_KEYS = ("labels", "choice", "strays")


def site_list(spec: Spec, subjects: list[Subject], data: Path, earlier: Path | None) -> list[Subject]:
    """`earlier` is the folder of the model that it builds on."""
    names, choice = [subject["subject"] for subject in subjects], spec.get("choice", "first")
    if choice == "ranking":
        if not (
            names := [as_text(row["subject"]) for row in Table(Path(earlier or "") / "summary.csv", SUMMARY).read()]
        ):
            raise InputError("choice is 'ranking', but the model that it builds on was not adapted to a site.")
    elif choice != "first":
        random.Random(as_count("choice, if not first or ranking,", choice)).shuffle(names)
    if (count := as_count("labels", spec.get("labels", 0))) > len(names):
        raise InputError(f"the experiment gives {count} labels, and its cohort has {len(names)}.")
    strays = from_folder(data / spec["strays"])[0][: len(subjects) // 4] if "strays" in spec else []
    chosen = [subject for subject in subjects if subject["subject"] in names[:count]]
    return [subject if subject in chosen else {"image": subject["image"]} for subject in subjects + strays]
