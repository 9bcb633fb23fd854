"""Write into each bundle's metadata the Dice that it reaches with the shipped model, beside the unadapted one.

    python -m tests.benchmarks.metadata DATA WORK

DATA holds the cohorts of docs/results.md, and WORK gets the masks. A bundle that must be trained first has no figures.
"""

import json
from pathlib import Path

import fire

from common.catalog import bundle_folder
from common.cli.comparison.experiment import read_experiment
from common.cli.comparison.runs import Runs
from common.cli.comparison.workers import mapper

READY = ("no_adap", "auto", "tent", "ttas_r", "ttas_rc", "ttas_rd", "latent_clone")
COHORTS = ("HK", "BIDMC", "UCL")
METHOD = (
    "Whole-gland Dice with the default checkpoint and settings, without tags, on 19 scans from three sites of "
    "PROMISE12 (Litjens et al., 2014). The settings were chosen with these scans in view. "
    "From `python -m tests.benchmarks.metadata`."
)


def main(data, work):
    experiment = read_experiment("ten_shifts")
    runs = Runs(experiment, Path(data).resolve(), Path(work).resolve(), {"train": {}, "inference": {"html": False}})
    dice = {}
    for bundle in READY:
        with mapper(1) as each:
            results = runs.results([({"bundle": bundle}, experiment.cohorts[name]) for name in COHORTS], each)
        dice[bundle] = {name: round(r.dice.mean() / 100, 3) for name, r in zip(COHORTS, results, strict=True)}
        metrics = {"mean_dice": dice[bundle], "unadapted_mean_dice": dice["no_adap"], "method": METHOD}
        path = bundle_folder(bundle) / "configs" / "metadata.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"eval_metrics": metrics}, indent=4) + "\n")


if __name__ == "__main__":
    fire.Fire(main)
