"""`ttas_rc` against the paper's recipe, with true tags, on real scans.

    python -m tests.benchmarks.recipe DATA WORK

DATA holds the cohorts of docs/results.md. WORK is the output folder of `compare`, whose models and masks are made if
they are missing.
"""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path

import fire
import numpy as np
import torch

from common import load_model
from common.cli.comparison.experiment import read_experiment
from common.cli.comparison.runs import Runs
from common.cli.comparison.workers import mapper
from common.engine.runner import Runner
from common.engine.scan import Scan
from common.workflows.launcher import keep_freed_memory

from . import baseline
from .measure import DEVICE, hardware, head, line, load, report

TAGGED = {"bundle": "ttas_rc", "model": "paper", "tags": "labels"}


def baseline_seconds(volume, network):
    scan = Scan.of(volume)
    runner, slice_mm2 = Runner.of(network, scan, tuned=False), math.prod([*scan.spacing[1:], *scan.shape[1:]])
    ratios = torch.tensor([structure.area_mm2 / slice_mm2 for structure in network.card.structures], device=DEVICE)
    prior = torch.cat([1 - ratios.sum()[None], ratios])
    present = torch.stack([torch.from_numpy(tags) for tags in scan.origin.request.tags.values()], 1).to(DEVICE)
    stack = runner.images(runner.tiles.windows)[:, 0]
    return baseline.seconds(network.segmenter.to(DEVICE), stack, prior, present, epochs=5)


def main(data, work):
    keep_freed_memory()  # as the command line does; the baseline gains from it too
    hardware()
    experiment, data = read_experiment("shape_moments"), Path(data).resolve()
    runs = Runs(experiment, data, Path(work).resolve(), {"train": {}, "inference": {"html": False}})
    columns = "Baseline s", "`fast` s", "Times as fast", "Unadapted Dice", "`paper` Dice", "`fast` Dice"
    head("`ttas_rc` against the paper's recipe", "Cohort", *columns)
    for name in ("LGE", "HK"):
        cohort, specs = (
            experiment.cohorts[name],
            ({"bundle": "no_adap", "model": "paper"}, TAGGED | {"profile": "paper"}, TAGGED),
        )
        with redirect_stdout(sys.stderr), mapper(1) as each:
            results = runs.results([(spec, cohort) for spec in specs], each)
        network = load_model(runs.model("paper", cohort))
        scans = [load(path, network) for path in sorted((data / cohort.test).glob("images/*"))]
        times = [(baseline_seconds(scan, network), report("ttas_rc", scan, network)["seconds"]) for scan in scans]
        plain, fast = np.mean(times, 0).tolist()
        line(name, plain, fast, plain / fast, *(f"{result.dice.mean():.1f}" for result in results))


if __name__ == "__main__":
    fire.Fire(main)
