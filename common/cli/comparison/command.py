"""`tta-bundles compare`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.utils import ensure_tuple

from ...catalog import METHODS, bundle_folder, config_keys, make_inferer
from ...errors import InputError
from ...folders import holding_folder
from ...models.loading import load_network
from ...reporting.pages import is_foreign, render, write_page
from ...reporting.tables import Table
from ...settings import as_count, as_flag, as_output_dir, as_path, suggest
from .experiment import Cohort, Experiment, Section, Spec, read_experiment
from .runs import Runs
from .tables import CSV, LEGEND, Block, Tables
from .workers import Mapper, mapper


def compare(
    experiment: str | None = None,
    *,
    dataset_dir: str | Path,
    output_dir: str | Path,
    methods: str | Sequence[str] | None = None,
    checkpoint: str | None = None,
    source_bundle: str | None = None,
    oracle: str | None = None,
    tables: int | Sequence[int] | None = None,
    train: dict[str, Any] | None = None,
    inference: dict[str, Any] | None = None,
    overwrite: bool = False,
    workers: int = 1,
) -> None:
    """Run methods over labelled cohorts, and write results.md, results.csv and index.html. Repeat it to resume.

    Args:
        experiment: the name of one of ours, or a file. Without it, dataset_dir is the one cohort.
        dataset_dir: the folder that the experiment's cohorts are in, or one with images/ and labels/.
        output_dir: also keeps every model and mask.
        methods: as in tent,ttas_rc; by default, all that the model allows. no_adap is always run.
        checkpoint: the model to adapt, an nnU-Net folder or a model.pt; by default the shipped one.
        source_bundle: a third party's bundle, instead of checkpoint.
        oracle: a model that was trained on the target, for an Oracle row.
        tables: those of the experiment to make, counted from 1, as in 1,3; by default all.
        train: settings for every train.yaml that has them, as in "{epochs: 5}".
        inference: settings for every inference.yaml that has them, as in "{profile: paper}".
        overwrite: segment everything again. Trained models are kept.
        workers: runs at a time, which share the CPU's threads.
    """
    data, output = as_path("dataset_dir", dataset_dir).resolve(), as_output_dir(output_dir).resolve()
    changes = {"train": _settings("train", train), "inference": _settings("inference", inference)}
    if experiment is None:
        model = {"checkpoint": checkpoint, "source_bundle": source_bundle}
        plan = _one_cohort(data, methods, {k: str(as_path(k, v).resolve()) for k, v in model.items() if v}, oracle)
    elif methods or checkpoint or source_bundle or oracle:
        raise InputError("an experiment names its own methods and models. Edit a copy of it, or leave it out.")
    else:
        plan = read_experiment(experiment)
    plan = plan if tables is None else plan.only(ensure_tuple(tables))
    with holding_folder(output), mapper(as_count("workers", workers, least=1)) as each:
        _run(Runs(plan, data, output, changes, as_flag("overwrite", overwrite)), each)


def _run(runs: Runs, each: Mapper) -> None:
    plan, output, changes = runs.experiment, runs.output, runs.changes
    table, page, markdown = Table(output / "results.csv", CSV), output / "index.html", output / "results.md"
    if table.is_foreign() or is_foreign(page) or (not table.path.exists() and (page.exists() or markdown.exists())):
        raise InputError(f"'{output}' holds results that are not a comparison's. Choose another output_dir.")
    runs.check_data()

    sections = _sections(runs, each)
    changed = "".join(f" Every {config} run had {values}." for config, values in changes.items() if values)
    blocks = [Block(text=f"{plan.text.strip()}\n\n{LEGEND}{changed}".strip())]
    blocks += [block for section in sections for block in section.blocks()]
    table.write(row for section in sections for row in section.csv_rows())
    write_page(markdown, "comparison.md", title=plan.title, blocks=blocks, plain=_plain)
    write_page(page, "comparison.html", title=plan.title, blocks=blocks)
    print("\n" + render("comparison.md", title=plan.title, blocks=blocks[1:2], plain=str))
    print(f"Open {page}")


def _sections(runs: Runs, each: Mapper) -> list[Tables]:
    plan = runs.experiment
    sections = [Tables(plan, section, {str(row): {} for row in section.rows}) for section in plan.tables]
    cells = [
        (tables, row, name)
        for tables in sections
        for row in tables.section.rows
        for name in plan.select(tables.section.cohorts)
    ]
    results = runs.results([(tables.section.rows[row], plan.cohorts[name]) for tables, row, name in cells], each)
    for (tables, row, name), result in zip(cells, results, strict=True):
        tables.results[str(row)] |= {name: result} if result else {}
    return sections


def _settings(config: str, settings: dict[str, Any] | None) -> dict[str, Any]:
    if not isinstance(settings, dict | None):
        raise InputError(f'{config} must be settings such as "{{seed: 1}}", but is {settings!r}.')
    known = {key for method in METHODS for key in config_keys(method, config)}
    for key in settings or {}:
        if key.split("#")[0] not in known:
            raise InputError(f"no {config}.yaml has the setting '{key}'.{suggest(key, known)}")
    return settings or {}


def _one_cohort(data: Path, methods: str | Sequence[str] | None, model: Spec, oracle: str | None) -> Experiment:
    if methods is None:
        network = load_network(**model)
        methods = [method for method in METHODS if _allows(network, method)]
    names = [bundle_folder(str(m).strip()).name for m in (methods.split(",") if isinstance(methods, str) else methods)]
    rows: dict[str, Spec] = {"NoAdap": {"bundle": "no_adap"} | model}
    rows |= {name: {"bundle": name} | model for name in names if name != "no_adap"}
    if oracle:
        rows["Oracle"] = {"bundle": "no_adap", "checkpoint": str(as_path("oracle", oracle).resolve()), "data": "target"}
    return Experiment(f"Methods on {data.name}", {data.name: Cohort(".")}, [Section(rows)])


def _allows(network: Any, method: str) -> bool:
    try:
        make_inferer(method).check(network)
    except InputError:
        return False
    return True


def _plain(text: str) -> str:
    """Keep a name from being read as Markdown or HTML."""
    return re.sub(r"[\\`*<>|&]|\](?=\()|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
