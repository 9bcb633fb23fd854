"""The tables of docs/nnunet.md that `compare` does not write.

    python -m tests.benchmarks.nnunet DATA MODELS WORK [--only agreement,ensembles]

DATA holds the cohorts of docs/results.md, and MODELS a prostate and an abdomen nnU-Net.
"""

import io
import json
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import fire
import numpy as np
from monai.utils import ensure_tuple

from common import AdaptationInferer, load_model
from common.catalog import run_bundle
from common.engine.loop import History

from .. import nnunet
from ..support import dice, mask, rows
from .measure import head, line

COHORTS = {"prostate": ["runmc", "hk", "bidmc", "ucl"], "abdomen": ["ct", "mr"]}
SHIFTED = COHORTS["prostate"][1:]


def agreement(data, models, work):
    head("`no_adap` against nnU-Net's own predictor", "Model", "Subjects", "Lowest Dice between the masks")
    for task, cohorts in COHORTS.items():
        folder, scores = next((models / task).iterdir()), []
        for images in (data / task / f"{cohort}_test" / "images" for cohort in cohorts):
            with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
                run_bundle("no_adap", checkpoint=folder, dataset_dir=images, output_dir=out, html=False)
                for scan in sorted(images.iterdir()):
                    theirs = nnunet.predict(folder, [scan], Path(out, "theirs"), folds=["all"])
                    scores.append(dice(mask(Path(out), scan.name.removesuffix(".nii.gz")), theirs))
        line(task, len(scores), f"{min(scores):.4f}")


def two_folds(data, models, work):
    """The prostate model, and a second network that is trained with its plans on the same scans."""
    if not (folder := work / "two_folds").exists():
        source = next((models / "prostate").iterdir())
        plans, dataset = (json.loads((source / f"{name}.json").read_text()) for name in ("plans", "dataset"))
        site = data / "prostate" / "runmc_train"
        cases = [([path], site / "labels" / path.name) for path in sorted(site.glob("images/*"))]
        second = nnunet.train(plans, dataset, "3d_fullres", cases, steps=1500, rate=3e-3, flips=(0, 1, 2), jitter=0.2)
        nnunet.write_model(folder, plans, dataset, "3d_fullres", {0: load_model(source).members()[0], 1: second})
    return next(folder.iterdir())


def ensembles(data, models, work):
    adapt = AdaptationInferer._adapt
    count = iter(range(10**6))

    def first_fold(self, *arguments):
        return History() if next(count) % 2 else adapt(self, *arguments)

    def unflipped(self, runner, *arguments):
        return adapt(self, replace(runner, flips=[()]), *arguments)

    def score(label, method="ttas_rc", step=adapt, **settings):
        scores = []
        for site in (data / "prostate" / f"{cohort}_test" for cohort in SHIFTED):
            with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
                with patch.object(AdaptationInferer, "_adapt", step):
                    run_bundle(
                        method, dataset_dir=site, labels_dir=site, output_dir=out, html=False, tags="labels", **settings
                    )
                scores.append(100 * float(rows(Path(out, "metrics_summary.csv"))[-1]["dice"]))
        line(label, *(f"{value:.1f}" for value in (*scores, np.mean(scores))))

    one, two = {"checkpoint": next((models / "prostate").iterdir())}, {"checkpoint": two_folds(data, models, work)}
    head("Folds and mirroring", "Run", *map(str.upper, SHIFTED), "Mean")
    score("Two folds, not adapted", "no_adap", **two)
    score("Two folds, each adapted", **two)
    score("Two folds, the first adapted", step=first_fold, **two)
    score("The first fold alone, adapted", **one, mirroring=False)
    score("Mirrored, adapted on each flip in turn", **one)
    score("Mirrored, adapted unflipped", step=unflipped, **one)


def main(data, models, work, only=("agreement", "ensembles")):
    for part in ensure_tuple(only):
        {"agreement": agreement, "ensembles": ensembles, "two_folds": two_folds}[part](
            Path(data), Path(models), Path(work)
        )


if __name__ == "__main__":
    fire.Fire(main)
