"""Measure the tables of docs/results.md by running the bundles on labelled cohorts.

    python -m tests.benchmarks.results DATA WORK TABLE [TABLE ...]

DATA holds `<task>/<domain>_<split>/{images,labels}`. WORK keeps models and masks, so a repeat only does what is missing.
"""

import io
import json
import resource
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean

import fire
import nibabel as nib
from scipy.ndimage import zoom
from scipy.stats import spearmanr

from common.catalog import BUNDLES, run_bundle
from common.reporting.scores import METRICS
from common.reporting.tables import Table

SOURCES = {"cardiac": "bssfp", "prostate": "runmc", "brain": "t2"}
MAIN = {"lge": "cardiac", "hk": "prostate", "bidmc": "prostate", "ucl": "prostate", "flair": "brain"}
HARD = {"t1": "brain", "t1ce": "brain"}
TASKS = MAIN | HARD | {domain: task for task, domain in SOURCES.items()}


def line(*cells):
    print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def head(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


class Bench:
    def __init__(self, data, work):
        self.data, self.work = Path(data), Path(work)

    def train(self, name, bundle="no_adap", **settings):
        folder = self.work / "models" / name
        if not (folder / "model.pt").exists():
            start = time.perf_counter()
            with redirect_stdout(sys.stderr):
                run_bundle(bundle, "train", output_dir=folder, **settings)
            (folder / "seconds.txt").write_text(f"{time.perf_counter() - start:.0f}")
        return folder / "model.pt"

    def source(self, task, augmentation="paper"):
        cohort = self.data / task / f"{SOURCES[task]}_train"
        return self.train(f"{task}_{augmentation}", dataset_dir=cohort, augmentation=augmentation)

    def run(self, bundle, domain, checkpoint=None, first=None, **settings):
        """Each subject's report, with its mean Dice over the classes in percent."""
        cohort = self.data / TASKS[domain] / f"{domain}_test"
        checkpoint = checkpoint or self.source(TASKS[domain])
        name = "-".join([checkpoint.parent.name, domain, bundle, *(f"{k}={v}" for k, v in settings.items())])
        out = self.work / "runs" / f"{name}-{first or 'all'}"
        for scans in sorted(cohort.glob("images/*"))[:first] if first else [cohort]:
            with redirect_stdout(io.StringIO()):
                run_bundle(
                    bundle, checkpoint=checkpoint, dataset_dir=scans, labels_dir=cohort, output_dir=out, **settings
                )
        rows = Table(out / "metrics.csv", METRICS).read()
        reports = [json.loads(path.read_text()) for path in sorted(out.glob("*/*_report.json"))]
        return [
            r | {"dice": 100 * fmean(float(x["dice"]) for x in rows if x["subject"] == r["subject"])} for r in reports
        ]

    def dice(self, *args, **settings):
        return fmean(report["dice"] for report in self.run(*args, **settings))


def shifts(bench):
    head("Method", "Tags", *MAIN, "Main mean", *HARD)
    methods = [("no_adap", None), ("tent", None)]
    for bundle, tags in methods + [(b, t) for t in ("estimated", "labels") for b in ("ttas_r", "ttas_rc", "ttas_rd")]:
        main, hard = ([bench.dice(bundle, d, tags=tags or "estimated") for d in group] for group in (MAIN, HARD))
        line(f"`{bundle}`", tags or "none", *main, fmean(main), *hard)


def unshifted(bench):
    head("Method", *SOURCES.values(), "Mean")
    for bundle in ("no_adap", "tent", "ttas_rc"):
        scores = [bench.dice(bundle, domain, tags="estimated") for domain in SOURCES.values()]
        line(f"`{bundle}`", *scores, fmean(scores))


def harm(bench):
    head("Method", "Subjects", "Lose over 3 points", "Worst loss", "Spearman of `quality` with Dice")
    domains = [*MAIN, *SOURCES.values()]
    before = [report for domain in domains for report in bench.run("no_adap", domain, tags="estimated")]
    for bundle in ("no_adap", "tent", "ttas_rc"):
        after = [report for domain in domains for report in bench.run(bundle, domain, tags="estimated")]
        losses = [b["dice"] - a["dice"] for a, b in zip(after, before, strict=True)]
        rho = spearmanr([r["quality"] for r in after], [r["dice"] for r in after]).statistic
        line(f"`{bundle}`", len(losses), sum(loss > 3 for loss in losses), max(losses), f"{rho:.2f}")


def robust(bench):
    head("Method", *MAIN, "Main mean", *SOURCES.values())
    for bundle in ("no_adap", "ttas_rc"):
        main, same = (
            [bench.dice(bundle, domain, bench.source(TASKS[domain], "robust")) for domain in group]
            for group in (MAIN, SOURCES.values())
        )
        line(f"`{bundle}`", *main, fmean(main), *same)


def profiles(bench):
    head("Cohort", "`paper` Dice", "`fast` Dice", "`paper` s", "`fast` s", "Ratio")
    for domain in ("lge", "hk"):
        runs = [bench.run("ttas_rc", domain, first=3, tags="labels", profile=p) for p in ("paper", "fast")]
        dice, seconds = ([fmean(report[key] for report in run) for run in runs] for key in ("dice", "seconds"))
        line(domain, *dice, seconds[0], f"{seconds[1]:.2f}", f"{seconds[0] / seconds[1]:.0f}")


def memory(bench):
    scan = nib.load(min((bench.data / "prostate/hk_test/images").iterdir()))
    factors = [384 / scan.shape[0], 384 / scan.shape[1], 24 / scan.shape[2]]
    affine = scan.affine / [*factors, 1]
    nib.save(nib.Nifti1Image(zoom(scan.get_fdata(), factors, order=1), affine), bench.work / "large.nii.gz")
    head("Profile", "Peak memory, GB", "Whole command, s")
    for profile in ("fast", "paper"):  # the peak is over all children so far, so the smaller comes first
        command = [
            sys.executable,
            "-m",
            "monai.bundle",
            "run",
            "--config_file",
            BUNDLES / "ttas_rc/configs/inference.yaml",
        ]
        command += ["--dataset_dir", bench.work / "large.nii.gz", "--output_dir", bench.work / "large"]
        start = time.perf_counter()
        subprocess.run([*command, "--profile", profile, "--overwrite", "true"], check=True, capture_output=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9
        line(f"`{profile}`", f"{peak:.2f}", time.perf_counter() - start)


def training(bench):
    head("Model", "Seconds")
    for path in sorted(bench.work.glob("models/*/seconds.txt")):
        line(path.parent.name, path.read_text())


TABLES = {table.__name__: table for table in (shifts, unshifted, harm, robust, profiles, memory, training)}


def main(data, work, *tables):
    for name in tables or TABLES:
        TABLES[name](Bench(data, work))


if __name__ == "__main__":
    fire.Fire(main)
