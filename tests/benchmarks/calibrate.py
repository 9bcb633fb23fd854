"""Fit the judge, and write common/quality/calibration.json.

    python -m tests.benchmarks.calibrate DATA WORK

It runs `auto` with each model of the `ten_shifts` experiment, which it trains in WORK unless they are there, and
compares every mask that the judge sees with its label. The cohort `MR to CT` is left out, so that it stays a test.
"""

import json
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from common import LoadScand, ToModelGridd, load_network, make_inferer
from common.cli.comparison.experiment import read_experiment
from common.cli.comparison.runs import Runs
from common.cli.comparison.workers import mapper
from common.engine.scan import Scan
from common.quality import calibration
from common.quality.judge import Judge
from common.training.split import from_folder

ROWS = ["paper, auto", "robust, auto", "nnU-Net, auto, priors file"]
MOST = 5  # subjects of a cohort
SIGNS = [(None, None), (None, 0), (0, None), (0, None), (None, 0), (0, None)]  # worse evidence never raises a quality


def judged(settings, folder):
    """The evidence, the true Dice and the weight of each mask that the judge sees in a cohort.

    Of each class, the source's mask, the final one, and all the others together weigh the same.
    """
    model, examples = load_network(settings["checkpoint"]), []
    auto = make_inferer("auto", priors=settings.get("priors"))
    auto.calibration, subjects = settings["inferer#calibration"], from_folder(folder)[0]
    for n in np.unique(np.linspace(0, len(subjects) - 1, MOST).round().astype(int)):
        data = ToModelGridd("image", model.card, "label")(LoadScand("image")(subjects[n]))
        placement, seen = Scan.of(data["image"][None]).placement, defaultdict(list)
        truth = data["label"][0].movedim(placement.across, 0).numpy().ravel()

        def record(judge, k, mask, sighting, placement=placement, seen=seen, truth=truth, measure=Judge.measure):
            found = measure(judge, k, mask, sighting)
            if judge.scan.placement is placement:  # and not turned around
                seen[k].append((found, 2 * np.sum(truth[mask.index] == k) / (len(mask) + np.sum(truth == k)), judge))
            return found

        with patch.object(Judge, "measure", record):
            auto.infer(data["image"][None], model)
        if not seen:
            continue
        judge = next(iter(seen.values()))[0][2].among({k: masks[-1][0] for k, masks in seen.items()})
        for k, found in seen.items():
            masks = [(judge.evidence(k, finding), dice) for finding, dice, _ in found]
            examples += [(*masks[0], 1), (*masks[-1], 1), *((*mask, 1 / len(masks)) for mask in masks)]
    return examples


def fit(examples, kind):
    """A logistic curve with the least absolute error, rounded off near zero. Each task weighs the same.

    How sharp an organ's edges are differs more between tasks than between masks, so their weight is held down.
    """
    unknown = dict.fromkeys(["size", "shape"][calibration.KINDS.index(kind) :])
    totals = Counter()
    for task, (_, _, weight) in examples:
        totals[task] += weight
    x = np.array([calibration.features(replace(evidence, **unknown)) for _, (evidence, _, _) in examples])
    y, w = np.array([(dice, weight / totals[task]) for task, (_, dice, weight) in examples]).T

    def loss(b):
        return np.average(np.hypot(expit(x @ b) - y, 0.1), weights=w) + 0.001 * b[3] ** 2

    return minimize(loss, np.zeros(x.shape[1]), bounds=SIGNS[: x.shape[1]]).x.round(3).tolist()


def main(data, work):
    experiment = read_experiment("ten_shifts")
    runs = Runs(experiment, Path(data), Path(work), {"train": {}, "inference": {}})
    rows = {name: spec for table in experiment.tables for name, spec in table.rows.items()}
    pairs = [(rows[row], c) for row in ROWS[::-1] for name, c in experiment.cohorts.items() if name != "MR to CT"]
    pairs = [(spec, cohort) for spec, cohort in pairs if runs.applies(spec, cohort)]
    with mapper(2) as each:
        found = each(judged, [(runs.settings(spec, "inference", c), Path(data) / c.test) for spec, c in pairs])
    examples = [(c.values["task"], example) for (_, c), some in zip(pairs, found, strict=True) for example in some]
    write(examples)


def write(examples):
    sets = {"all": examples} | {
        f"without_{task}": [entry for entry in examples if entry[0] != task] for task in sorted(dict(examples))
    }
    weights = {name: {kind: fit(some, kind) for kind in calibration.KINDS} for name, some in sets.items()}
    lines = [f' "{name}": {json.dumps(kinds)}' for name, kinds in weights.items()]
    Path(calibration.__file__).with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
