"""An experiment file: which models to train, which cohorts to test on, and the rows of each table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from ...catalog import PACKAGE, bundle_folder, config_keys
from ...errors import InputError, describe
from ...settings import as_choice

EXPERIMENTS = PACKAGE / "experiments"

Spec = dict[str, Any]  # a `bundle`, what it builds on, and settings of its config


@dataclass(frozen=True)
class Cohort:
    """Folders of images and labels, relative to the data.

    Attributes:
        source: what source models are trained on.
        target: labelled subjects like the test's, for the Oracle and SSDA⁻. Rows that need them skip a cohort without.
        group: cohorts of one group get a joint mean.
        unit: of distances, `mm` or `vox`.
        values: what `{name}` stands for in a row's settings. A row that uses one that a cohort lacks skips it.
    """

    test: str
    source: str | None = None
    target: str | None = None
    group: str | None = None
    unit: str = "mm"
    values: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Section:
    """One table. Its first row is the baseline of `harmed`, unless a row names another.

    Attributes:
        cohorts: names of cohorts or groups; by default all.
        detail: also give each cohort's classes and distances.
        groups: give the groups' means alone, and leave their cohorts to the CSV.
        harm: names of the cohorts or groups over which to tabulate harm and `quality`.
    """

    rows: dict[str, Spec]
    title: str = ""
    text: str = ""
    cohorts: list[str] | None = None
    detail: bool = True
    groups: bool = False
    harm: list[str] | None = None


@dataclass(frozen=True)
class Experiment:
    title: str
    cohorts: dict[str, Cohort]
    tables: list[Section]
    models: dict[str, Spec] = field(default_factory=dict)
    text: str = ""

    def only(self, numbers: Sequence[object]) -> "Experiment":
        """With some of its tables, counted from 1, and a text that says so."""
        known = {str(n): table for n, table in enumerate(self.tables, 1)}
        tables = [as_choice("each of tables", number, known) for number in numbers]
        listed = ",".join(map(str, numbers))
        note = f"This run made {len(tables)} of the experiment's {len(known)} tables, with `--tables {listed}`."
        return replace(self, tables=tables, text=f"{self.text.strip()}\n\n{note}")

    def select(self, names: list[str] | None) -> list[str]:
        """The cohorts that have one of these names, or are in such a group."""
        known = {name: name for key, c in self.cohorts.items() for name in (key, c.group) if name}
        wanted = [as_choice("a cohort", name, known) for name in names or known]
        return [name for name, cohort in self.cohorts.items() if name in wanted or cohort.group in wanted]


def read_experiment(name_or_path: str | Path) -> Experiment:
    """One of ours by name, or any file. All its names are checked before anything runs."""
    path = Path(str(name_or_path)).expanduser()
    if not path.is_file():
        path = as_choice(
            "experiment, if not a file,", name_or_path, {p.stem: p for p in sorted(EXPERIMENTS.glob("*.yaml"))}
        )
    try:
        content = yaml.safe_load(path.read_bytes())
        cohorts = {str(name): Cohort(**cohort) for name, cohort in content.pop("cohorts").items()}
        tables = [Section(**section) for section in content.pop("tables")]
        experiment = Experiment(cohorts=cohorts, tables=tables, **content)
        _check(experiment)
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, InputError) as error:
        raise InputError(f"'{path}' is not a valid experiment ({describe(error)}). Compare it with ours.") from None
    return experiment


def _check(experiment: Experiment) -> None:
    earlier: dict[str, Spec] = {}
    for name, spec in experiment.models.items():
        if not config_keys(spec["bundle"], "train"):
            raise InputError(f"{name} is trained by {spec['bundle']}, which has no train.yaml")
        as_choice(f"data of {name}", spec["data"], {"source": None, "target": None})
        if "model" in spec and spec["model"] not in earlier:
            raise InputError(f"{name} builds on the model '{spec['model']}', which is not listed before it")
        earlier[name] = spec
    for cohort in experiment.cohorts.values():
        if cohort.unit not in ("mm", "vox"):
            raise InputError(f"unit must be mm or vox, but is {cohort.unit!r}")
    for section in experiment.tables:
        experiment.select((section.cohorts or []) + (section.harm or []))
        for name, spec in section.rows.items():
            bundle_folder(spec["bundle"])
            experiment.select(spec.get("cohorts"))
            as_choice(f"measure of {name}", spec.get("measure", "source"), {"source": None, "target": None})
            for key, known in (("model", earlier), ("baseline", section.rows)):
                if key in spec and spec[key] not in known:
                    raise InputError(f"the row {name} names the {key} '{spec[key]}', and there is none")
