"""Measure the tables of docs/results.md by running the bundles on labelled cohorts.

    python -m tests.benchmarks.results DATA WORK TABLE [TABLE ...]

DATA holds `<task>/<domain>_<split>/{images,labels}`. WORK keeps models and masks: a repeat does what is missing.
"""

import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path
from statistics import fmean

import fire
import nibabel as nib
import numpy as np
import torch
from scipy.stats import spearmanr

from common.catalog import run_bundle
from common.reporting.scores import METRICS
from common.reporting.tables import Table

from ..support import dice, load_itk, save_itk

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


def named(stem, settings):
    return "-".join([stem, *(f"{key}={value}" for key, value in settings.items())])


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

    def vae(self, task, **settings):
        inputs = {"checkpoint": self.source(task), "dataset_dir": self.data / task / f"{SOURCES[task]}_train"}
        return self.train(named(f"{task}_vae", settings), "latent_clone", **inputs, **settings)

    def finetuned(self, domain, count, **settings):
        """On the first `count` labelled target subjects by name."""
        images = sorted((self.data / TASKS[domain] / f"{domain}_train").resolve().glob("images/*"))[:count]
        entries = [{"image": str(path), "label": str(path.parents[1] / "labels" / path.name)} for path in images]
        datalist = self.work / f"{domain}_{count}.json"
        datalist.write_text(json.dumps({"training": entries}))
        inputs = {"checkpoint": self.vae(TASKS[domain]), "dataset_dir": datalist}
        return self.train(named(datalist.stem, settings), "ssda_minus", **inputs, **settings)

    def run(self, bundle, domain, checkpoint=None, first=None, **settings):
        """Each subject's report, with its mean Dice over the classes in percent."""
        cohort = self.data / TASKS[domain] / f"{domain}_test"
        checkpoint = checkpoint or self.source(TASKS[domain])
        name = named(f"{checkpoint.parent.name}-{domain}-{bundle}", settings)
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


def constants(bench):
    head("Setting", *MAIN, "Main mean")
    for name, setting in {
        "Floor 1e-10": {"inferer#terms#1#floor": 1e-10},
        "Tolerance 0.1": {"inferer#terms#2#tolerance": 0.1},
    }.items():
        scores = [bench.dice("ttas_rc", domain, tags="labels", **setting) for domain in MAIN]
        line(name, *scores, fmean(scores))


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


def repeatability(bench):
    """Dice between a default `ttas_rc` mask and the one after a change that should not matter, on 3 scans a cohort."""
    rng, threads, agreement = np.random.default_rng(0), torch.get_num_threads(), {}
    for domain, task in MAIN.items():
        for path in sorted(bench.data.glob(f"{task}/{domain}_test/images/*"))[:3]:
            scan, masks = nib.load(path), {}
            moved = nib.Nifti1Image(scan.get_fdata() * rng.uniform(0.001, 100), scan.affine)
            moved = moved.as_reoriented(np.c_[rng.permutation(3), rng.choice([-1, 1], 3)])
            for change, source, count in [
                ("None", path, 1),
                ("NRRD, other axis order and scale", save_itk(bench.work / "moved.nrrd", moved), 1),
                ("Two threads, not one", path, 2),
            ]:
                torch.set_num_threads(count)
                with tempfile.TemporaryDirectory() as out, redirect_stdout(io.StringIO()):
                    run_bundle("ttas_rc", checkpoint=bench.source(task), dataset_dir=source, output_dir=out)
                    masks[change] = nib.as_closest_canonical(load_itk(next(Path(out).glob("*/*_seg.*")))).get_fdata()
                agreement.setdefault(change, []).append(dice(masks[change], masks["None"]))
    torch.set_num_threads(threads)
    head("Change", "Mean", "Worst")
    for change, scores in list(agreement.items())[1:]:
        line(change, f"{fmean(scores):.3f}", f"{min(scores):.3f}")


def clones(bench):
    head("Method", *MAIN, "Main mean", *HARD, *SOURCES.values())
    for name, settings in {"`latent_clone`": {}, "No search": {"steps": 0}}.items():
        main, others = (
            [bench.dice("latent_clone", domain, bench.vae(TASKS[domain]), **settings) for domain in group]
            for group in (MAIN, [*HARD, *SOURCES.values()])
        )
        line(name, *main, fmean(main), *others)


def clone_ablation(bench):
    head("Variant", "lge", "ms per slice")
    slices = sum(nib.load(path).shape[2] for path in bench.data.glob("cardiac/lge_test/images/*"))
    for name, training, settings in [
        ("`latent_clone`", {}, {"profile": "fast"}),
        ("L1 distance", {}, {"distance": "l1"}),
        ("L2 distance", {}, {"distance": "l2"}),
        ("`profile: paper`", {}, {"profile": "paper"}),
        ("No edges", {"edges": False}, {}),
    ]:
        reports = bench.run("latent_clone", "lge", bench.vae("cardiac", **training), **settings)
        line(name, fmean(r["dice"] for r in reports), 1000 * sum(r["seconds"] for r in reports) / slices)


def ssda(bench):
    domains = ["lge", "flair", *HARD]
    head("Method", "Labelled subjects", *domains)
    plain = {"clone": False, "local_loss": False, "learning_rate": 1e-3, "source_weight": 0}
    for count in (1, 5):
        for name, settings in {"`ssda_minus`": {}, "Plain fine-tuning, no clone": plain}.items():
            line(name, count, *(bench.dice("ssda_minus", d, bench.finetuned(d, count, **settings)) for d in domains))


def ssda_ablation(bench):
    head("Losses", "1 subject", "5 subjects")
    for name, settings in {"Global only": {"local_loss": False}, "Local only": {"global_loss": False}}.items():
        line(name, *(bench.dice("ssda_minus", "lge", bench.finetuned("lge", count, **settings)) for count in (1, 5)))


def oracle(bench):
    head("Method", "lge")
    model = bench.train("lge_oracle", dataset_dir=bench.data / "cardiac/lge_train", augmentation="paper")
    line("Oracle", bench.dice("no_adap", "lge", model))


def training(bench):
    head("Model", "Seconds")
    for path in sorted(bench.work.glob("models/*/seconds.txt")):
        line(path.parent.name, path.read_text())


TABLES = {
    table.__name__: table
    for table in (
        shifts,
        constants,
        unshifted,
        harm,
        robust,
        profiles,
        repeatability,
        clones,
        clone_ablation,
        ssda,
        ssda_ablation,
        oracle,
        training,
    )
}


def main(data, work, *tables):
    for name in tables or TABLES:
        TABLES[name](Bench(data, work))


if __name__ == "__main__":
    fire.Fire(main)
