"""`make bench`: the tables of docs/performance.md, measured in one run.

    python -m tests.benchmarks.speed [--data DATA --work WORK] [--only PART,PART]

With DATA, the cohorts of docs/results.md, it also times real scans; WORK is that experiment's output folder, whose
models and masks are made if they are missing. With `LABEL_VENV` set, it also times MONAI Label.
"""

import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import fire
import nibabel as nib
import numpy as np
from monai.networks.nets import UNet
from scipy import ndimage

from common import load_model
from common.catalog import METHODS, run_bundle
from common.cli.comparison.experiment import read_experiment
from common.cli.comparison.runs import Runs
from common.cli.comparison.workers import mapper
from common.cli.export import export
from common.data.synthetic import SOURCE, TARGET, make_subject
from common.workflows.launcher import keep_freed_memory

from ..label.server import make_app, serve
from ..support import rows, save
from ..zoo import preprocessing, write_bundle
from .measure import clock, command_line, hardware, head, line, load, process, recipe_seconds, report, size
from .stock import STOCK

STEPS = "train#trainer#epoch_length"
USUAL = (384, 384, 24)
SHAPES = [(192, 192, 12), USUAL, (256, 256, 256)]
LARGE = {"channels": [32, 64, 128, 256, 360], "num_res_units": 2}
RECIPE = ("Baseline s", "`paper` s", "`fast` s", "One pass s", "Baseline / `paper`", "Baseline / `fast`")


class Synthetic:
    """Phantoms of any size, 192 mm across, and models that are trained on them."""

    def __init__(self, folder):
        self.folder = folder

    def scan(self, shape, scanner=TARGET, seeds=(0,)):
        site = self.folder / f"{'x'.join(map(str, shape))}_{scanner.noise}_{len(seeds)}"
        affine = np.diag([192 / shape[0], 192 / shape[1], 96 / shape[2], 1])
        for seed in () if site.exists() else seeds:
            image, label = make_subject(np.random.default_rng(seed), scanner)
            index = np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, label.shape, strict=True)))
            image = ndimage.uniform_filter(image[index], (shape[0] // 64, shape[1] // 64, 1))
            noise = np.random.default_rng(seed).integers(
                30, size=shape, dtype=np.int16
            )  # so that it compresses as MR does
            save(site / "images" / f"{seed}.nii.gz", image + noise, affine)
            save(site / "labels" / f"{seed}.nii.gz", label[index], affine)
        return site / "images" / f"{seeds[0]}.nii.gz"

    def train(self):
        head("Training", "Stage", "Steps", "Seconds", "Peak GB")
        source, target = self.scan(USUAL, SOURCE, range(1, 5)).parents[1], self.scan(USUAL, TARGET, (6, 7)).parents[1]
        for name, bundle, settings in [
            ("robust", "no_adap", {"dataset_dir": source, "epochs": 1}),
            ("paper", "no_adap", {"dataset_dir": source, "epochs": 2, "augmentation": "paper"}),
            ("AdaMI", "adami", {"dataset_dir": source, "epochs": 1, "checkpoint": self.folder / "paper", STEPS: 100}),
            ("Denoiser", "ttdae", {"dataset_dir": source, "epochs": 1, "checkpoint": self.folder / "AdaMI"}),
            ("VAE", "latent_clone", {"dataset_dir": source, "epochs": 1, "checkpoint": self.folder / "Denoiser"}),
            ("SSDA", "ssda_minus", {"dataset_dir": target, "epochs": 1, "checkpoint": self.folder / "VAE"}),
        ]:
            line(
                name,
                100 * settings["epochs"],
                *command_line(bundle, "train", output_dir=self.folder / name, **settings),
            )
        settings = {
            "network_args": LARGE,
            "max_grid": 384,
            "epochs": 1,
            "train#trainer#epoch_length": 1,
            "batch_size": 2,
        }
        with redirect_stdout(sys.stderr):
            run_bundle(
                "no_adap",
                "train",
                dataset_dir=source,
                output_dir=self.folder / "large",
                augmentation="paper",
                **settings,
            )

    def recipe(self):
        head("The recipe on synthetic scans", "Network, parameters", "Voxels", *RECIPE)
        for name in ("robust", "paper", "large"):
            network = load_model(self.folder / name)
            count = sum(p.numel() for p in network.parameters()) / 1e6
            for shape in SHAPES if name != "large" else [USUAL]:
                volume = load(self.scan(shape), network)
                report("ttas_rc", volume, network, steps=2)
                plain, *ours = recipe_seconds(volume, network, epochs=1 if name == "large" or shape[2] > 24 else 4)
                line(
                    f"{network.card.network}, {count:.1f} M",
                    size(shape),
                    plain,
                    *ours,
                    plain / ours[0],
                    plain / ours[1],
                )

    def command(self, method, scan, **settings):
        """Seconds in all, the report's seconds, the rest, peak GB, and the mean Dice if it was scored."""
        with tempfile.TemporaryDirectory() as out:
            model = {} if "source_bundle" in settings else {"checkpoint": self.folder / "SSDA"}
            whole, peak = command_line(method, dataset_dir=scan, output_dir=out, **model | settings)
            own = sum(float(row["seconds"]) for row in rows(Path(out, "summary.csv")))
            scores = rows(Path(out, "metrics_summary.csv")) if "labels_dir" in settings else None
        return whole, own, whole - own, peak, 100 * float(scores[-1]["dice"]) if scores else ""

    def interfaces(self):
        scan, network = self.scan(USUAL), load_model(self.folder / "SSDA")
        served, volumes = self._served(scan), [load(self.scan(shape), network) for shape in SHAPES]
        python = [f"Python s, {size(shape)}" for shape in SHAPES]
        head(
            f"Each method; the command and Label on {size(USUAL)}",
            "Method",
            *python,
            "Label s",
            "Command s",
            "Peak GB",
            "Dice",
        )
        for method in METHODS:
            report(method, volumes[0], network)
            calls = [clock(report, method, volume, network) for volume in volumes]
            whole, _, _, peak, score = self.command(method, scan, labels_dir=scan.parents[1])
            line(f"`{method}`", *calls, served.get(method, "not run"), whole, peak, score)

    def _served(self, scan):
        if "LABEL_VENV" not in os.environ:
            return {}
        with redirect_stdout(io.StringIO()):
            models = make_app(self.folder)
            for method in METHODS:
                export(method, models, self.folder / "SSDA")
        with serve(models, scan.parent) as label:
            return {method: [clock(label.infer, method, scan) for _ in range(2)][1] for method in METHODS}

    def commands(self):
        head("Whole `ttas_rc` commands", "Run", "Seconds", "Adapting", "The rest", "Peak GB", "Dice")
        whole, peak = process("-c", "import monai.bundle")
        line("Importing MONAI alone", whole, "", whole, peak, "")
        scan, stock = self.scan(USUAL), STOCK["unet_instance_softmax"]
        line(f"{size(USUAL)}, no page", *self.command("ttas_rc", scan, html=False))
        line(size(USUAL), *self.command("ttas_rc", scan))
        line(f"{size(USUAL)}, with metrics", *self.command("ttas_rc", scan, labels_dir=scan.parents[1]))
        for shape in [SHAPES[0], SHAPES[2], (384, 384, 240)]:
            line(size(shape), *self.command("ttas_rc", self.scan(shape)))
        deep = self.scan((384, 384, 240))
        line("384 × 384 × 240, no page", *self.command("ttas_rc", deep, html=False))
        line("384 × 384 × 240, with metrics", *self.command("ttas_rc", deep, labels_dir=deep.parents[1]))
        line(f"{size(USUAL)}, the large UNet", *self.command("ttas_rc", scan, checkpoint=self.folder / "large"))
        bundle = write_bundle(
            self.folder / "third_party",
            network=stock["network"],
            weights=UNet(**{k: v for k, v in stock["network"].items() if k != "_target_"}).state_dict(),
            transforms=preprocessing(stock["spacing"]),
            inferer={"_target_": "SlidingWindowInferer", "roi_size": stock["patch"], "sw_batch_size": 4},
            names=stock["names"],
        )
        line(f"{size(USUAL)}, a 3D `source_bundle`", *self.command("ttas_rc", scan, source_bundle=bundle))
        cohort = self.scan(SHAPES[0], seeds=range(20)).parent
        line(f"20 scans of {size(SHAPES[0])}", *self.command("ttas_rc", cohort))
        line("The same, no page", *self.command("ttas_rc", cohort, html=False))


def real(data, work):
    experiment = read_experiment("seven_shifts")
    runs = Runs(experiment, data, work, {"train": {}, "inference": {"html": False}})

    def dice(cohort, **spec):
        with redirect_stdout(sys.stderr), mapper(1) as each:
            return f"{runs.results([(spec, experiment.cohorts[cohort])], each)[0].dice.mean():.1f}"

    def volumes(cohort, model):
        with redirect_stdout(sys.stderr):
            network = load_model(runs.model(model, experiment.cohorts[cohort]))
        return network, [
            load(path, network) for path in sorted((data / experiment.cohorts[cohort].test).glob("images/*"))
        ]

    head("`ttas_rc` with true tags, on real scans", "Cohort", *RECIPE, "`paper` Dice", "`fast` Dice")
    for cohort in ("LGE", "HK"):
        network, scans = volumes(cohort, "paper")
        plain, *ours = np.mean([recipe_seconds(scan, network, epochs=5) for scan in scans], 0).tolist()
        spec = {"bundle": "ttas_rc", "model": "paper", "tags": "labels"}
        line(
            cohort,
            plain,
            *ours,
            plain / ours[0],
            plain / ours[1],
            dice(cohort, **spec, profile="paper"),
            dice(cohort, **spec),
        )

    head(
        "`latent_clone` on real scans",
        "Cohort",
        "`paper` ms a slice",
        "`fast` ms a slice",
        "Ratio",
        "`paper` Dice",
        "`fast` Dice",
    )
    for cohort in ("LGE", "HK"):
        network, scans = volumes(cohort, "vae")
        paper, fast = (
            1000
            * sum(report("latent_clone", scan, network, profile=profile)["seconds"] for scan in scans[:3])
            / sum(scan.shape[-1] for scan in scans[:3])
            for profile in ("paper", "fast")
        )
        spec = {"bundle": "latent_clone", "model": "vae"}
        line(cohort, paper, fast, paper / fast, dice(cohort, **spec, profile="paper"), dice(cohort, **spec))

    head("One prostate scan with the shipped model", "Run", "Seconds", "Adapting", "The rest", "Peak GB")
    whole, peak = process("-c", "import monai.bundle")
    line("Importing MONAI alone", whole, "", whole, peak)
    scan = min((data / experiment.cohorts["BIDMC"].test).glob("images/*"))
    for method, settings in [("ttas_rc", {}), ("auto", {"inferer#tuning#settled": 2})]:
        with tempfile.TemporaryDirectory() as out:
            whole, peak = command_line(method, dataset_dir=scan, output_dir=out, **settings)
            own = json.loads(next(Path(out).glob("*/*_report.json")).read_text())["seconds"]
        line(f"`{method}`, {size(nib.load(scan).shape)}", whole, own, whole - own, peak)


def main(data=None, work="out/results", only=("recipe", "interfaces", "commands")):
    keep_freed_memory()  # as the command line does; the baseline gains from it too
    hardware()
    if data:
        real(Path(data).resolve(), Path(work).resolve())
    with tempfile.TemporaryDirectory() as folder:
        synthetic = Synthetic(Path(folder))
        synthetic.train()
        for part in [only] if isinstance(only, str) else only:
            getattr(synthetic, part)()


if __name__ == "__main__":
    fire.Fire(main)
