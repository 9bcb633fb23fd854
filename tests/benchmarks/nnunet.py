"""The tables of docs/nnunet.md.

    python -m tests.benchmarks.nnunet DATA MODELS WORK [--only gains,ensembles,agreement]

DATA holds the cohorts of docs/results.md, and MODELS a prostate and an abdomen nnU-Net.
"""

import hashlib
import io
import itertools
import json
import math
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
from common.engine.runner import Runner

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


def score(data, label, method="ttas_rc", step=AdaptationInferer._adapt, **settings):
    """A row of mean Dice, and each subject's. Only `ttas_rc` reads the tags."""
    scores = []
    for site in (data / "prostate" / f"{cohort}_test" for cohort in SHIFTED):
        with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
            with patch.object(AdaptationInferer, "_adapt", step):
                run_bundle(
                    method, dataset_dir=site, labels_dir=site, output_dir=out, html=False, tags="labels", **settings
                )
            scores.append([100 * float(row["dice"]) for row in rows(Path(out, "metrics.csv"))])
    means = list(map(np.mean, scores))
    return [label, *(f"{value:.1f}" for value in (*means, np.mean(means)))], np.concatenate(scores)


def gains(data, models, work):
    head("The prostate model under a shift", "Method", *map(str.upper, SHIFTED), "Mean", "Harmed", "Worst loss")
    baseline = None
    for method in ("no_adap", "tent"):
        cells, scores = score(data, f"`{method}`", method, checkpoint=next((models / "prostate").iterdir()))
        lost = (baseline := scores if baseline is None else baseline) - scores
        line(*cells, f"{(lost > 3).sum()} of {len(lost)}", f"{max(lost.max(), 0):.1f}")


def ensembles(data, models, work):
    adapt, count = AdaptationInferer._adapt, itertools.count()

    def first_fold(self, *arguments):
        return History() if next(count) % 2 else adapt(self, *arguments)

    def unflipped(self, runner, *arguments):
        return adapt(self, replace(runner, flips=[()]), *arguments)

    one, two = {"checkpoint": next((models / "prostate").iterdir())}, {"checkpoint": two_folds(data, models, work)}
    head("`ttas_rc` with folds and mirroring", "Run", *map(str.upper, SHIFTED), "Mean")
    for label, settings in {
        "Mirrored, adapted unflipped": one | {"step": unflipped},
        "Not mirrored, adapted": one | {"mirroring": False},
        "Two folds, not adapted": two | {"method": "no_adap"},
        "Two folds, the first adapted": two | {"step": first_fold},
        "Two folds, each adapted": two,
    }.items():
        line(*score(data, label, **settings)[0])


def main(data, models, work, only=("gains", "ensembles", "agreement")):
    predict, known = Runner.predict, {}

    def once(self, room=math.inf):
        """Every row starts from the same unadapted float32 prediction, which takes most of its time."""
        if self.tuned:
            return predict(self, room)
        key = hashlib.sha256(self.scan.slices.numpy()).digest(), len(self.networks), len(self.flips)
        return known[key] if key in known else known.setdefault(key, predict(self))

    with patch.object(Runner, "predict", once):
        for part in ensure_tuple(only):
            {"gains": gains, "ensembles": ensembles, "agreement": agreement}[part](Path(data), Path(models), Path(work))


if __name__ == "__main__":
    fire.Fire(main)
