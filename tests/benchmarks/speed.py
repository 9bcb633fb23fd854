"""Every method through every interface, and each stage of training, on phantoms of several sizes.

    python -m tests.benchmarks.speed

With `LABEL_VENV` set, it also times MONAI Label.
"""

import io
import os
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
from scipy import ndimage

from common import load_model
from common.catalog import METHODS
from common.cli.export import export
from common.data.synthetic import SOURCE, TARGET, make_subject
from common.workflows.launcher import keep_freed_memory

from ..label.server import make_app, serve
from ..support import save
from .measure import clock, command_line, hardware, head, line, load, process, report, size

STEPS = "train#trainer#epoch_length"
USUAL = (384, 384, 24)
SHAPES = [(192, 192, 12), USUAL, (256, 256, 256)]


def site(folder, shape, scanner=TARGET, seeds=(0,)):
    """Phantoms of any size, 192 mm across, with noise so that they compress as MR does."""
    folder /= f"{'x'.join(map(str, shape))}_{scanner.noise}_{len(seeds)}"
    affine = np.diag([192 / shape[0], 192 / shape[1], 96 / shape[2], 1])
    for seed in seeds:
        image, label = make_subject(rng := np.random.default_rng(seed), scanner)
        index = np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, label.shape, strict=True)))
        image = ndimage.uniform_filter(image[index], (shape[0] // 64, shape[1] // 64, 1))
        save(folder / "images" / f"{seed}.nii.gz", image + rng.integers(30, size=shape, dtype=np.int16), affine)
        save(folder / "labels" / f"{seed}.nii.gz", label[index], affine)
    return folder


def train(folder):
    """Returns a model with every part."""
    head("Training", "Stage", "Steps", "Seconds", "Peak GB")
    source, target = site(folder, USUAL, SOURCE, range(1, 5)), site(folder, USUAL, TARGET, (6, 7))
    for name, bundle, settings in [
        ("robust", "no_adap", {"dataset_dir": source, "epochs": 1}),
        ("paper", "no_adap", {"dataset_dir": source, "epochs": 2, "augmentation": "paper"}),
        ("AdaMI", "adami", {"dataset_dir": source, "epochs": 1, "checkpoint": folder / "paper", STEPS: 100}),
        ("Denoiser", "ttdae", {"dataset_dir": source, "epochs": 1, "checkpoint": folder / "AdaMI"}),
        ("VAE", "latent_clone", {"dataset_dir": source, "epochs": 1, "checkpoint": folder / "Denoiser"}),
        ("SSDA", "ssda_minus", {"dataset_dir": target, "epochs": 1, "checkpoint": folder / "VAE"}),
    ]:
        line(name, 100 * settings["epochs"], *command_line(bundle, "train", output_dir=folder / name, **settings))
    return folder / "SSDA"


def served(folder, model, scan):
    """The seconds of each method's second request."""
    if "LABEL_VENV" not in os.environ:
        return {}
    with redirect_stdout(io.StringIO()):
        models = make_app(folder)
        for method in METHODS:
            export(method, models, model)
    with serve(models, scan.parent) as label:
        return {method: [clock(label.infer, method, scan) for _ in range(2)][1] for method in METHODS}


def interfaces(folder, model):
    network, scans = load_model(model), {shape: site(folder, shape) / "images/0.nii.gz" for shape in SHAPES}
    requests, volumes = served(folder, model, scans[USUAL]), [load(scan, network) for scan in scans.values()]
    columns = *(f"Python s, {size(shape)}" for shape in SHAPES), "Label s", "Command s", "Peak GB"
    head(f"Each method; the command and Label on {size(USUAL)}", "Method", *columns)
    line("Importing MONAI alone", *[""] * (len(SHAPES) + 1), *process("-c", "import monai.bundle"))
    for method in METHODS:
        report(method, volumes[0], network)
        calls = [clock(report, method, volume, network) for volume in volumes]
        command = command_line(method, dataset_dir=scans[USUAL], output_dir=folder / "out" / method, checkpoint=model)
        line(f"`{method}`", *calls, requests.get(method, "not run"), *command)


if __name__ == "__main__":
    keep_freed_memory()  # as the command line does
    hardware()
    with tempfile.TemporaryDirectory() as scratch:
        interfaces(Path(scratch), train(Path(scratch)))
