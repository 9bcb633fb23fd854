"""`tta-bundles doctor`."""

import io
import platform
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import torch

from ..catalog import METHODS, run_bundle
from ..data.io import read_volume
from ..data.synthetic import SOURCE, TARGET, write_site
from ..engine.precision import half_type
from ..errors import InputError
from ..settings import as_device
from ..version import versions

AGREEMENT = 0.9  # the least Dice with the CPU's mask. Each device rounds in its own way, and adaptation builds on that
STEPS = "train#trainer#epoch_length"
TINY = {"network_name": "UNet", "network_args": {"channels": [16, 24, 32], "strides": [2, 2]}, "learning_rate": 0.01}
# By model: its bundle, the model that it starts from, and its settings.
MODELS: dict[str, tuple[str, str | None, dict]] = {
    "2D": ("no_adap", None, TINY | {"batch_size": 8, STEPS: 200}),
    "3D": ("no_adap", None, TINY | {"batch_size": 2, STEPS: 100, "spatial_dims": 3, "augmentation": "paper"}),
    "site": ("auto", "2D", {"rounds": 1, STEPS: 4, "train#course#teacher": "@train#course#later_teacher"}),
    "adami": ("adami", "2D", {STEPS: 4}),
    "denoiser": ("ttdae", "adami", {STEPS: 50}),
    "VAE": ("latent_clone", "denoiser", {STEPS: 100}),
    "ssda_minus": ("ssda_minus", "VAE", {STEPS: 4}),
}
RUNS = [(method, "ssda_minus", "2D") for method in METHODS] + [(m, "3D", "3D") for m in ("no_adap", "ttas_rc", "auto")]


def doctor(device: str | None = None) -> None:
    """Train tiny models on phantoms and run every method, on the CPU and on each GPU. Prints a table for a bug report.

    Args:
        device: check only this one, beside the CPU.
    """
    devices = list(dict.fromkeys([torch.device("cpu"), *([as_device(device)] if device else accelerators())]))
    print(machine(), "", *(f"- {describe_device(each)}" for each in devices), "", sep="\n")
    print("| Device | Run | Seconds | Peak GB | Dice with the truth | Dice with the CPU | Result |")
    print("| --- | --- | --: | --: | --: | --: | --- |")
    with tempfile.TemporaryDirectory() as name:
        write_site((folder := Path(name)) / "source", SOURCE, subjects=4, seed=0)
        write_site(folder / "target", TARGET, subjects=1, seed=2)
        passed = [_row(each, title, work) for each in devices for title, work in _checks(folder, each)]
    if not all(passed):
        raise InputError(f"{passed.count(False)} of {len(passed)} checks failed. Please report the table above.")


def accelerators() -> list[torch.device]:
    kinds = ("cuda", "mps")
    return [torch.device(kind, n) for kind in kinds for n in range(torch.get_device_module(kind).device_count())]


def machine() -> str:
    return ", ".join([f"{platform.system()} {platform.machine()}", *map(" ".join, versions().items())])


def describe_device(device: torch.device) -> str:
    half = str(half_type(device, gradients=False) or torch.float32).removeprefix("torch.")
    if device.type == "cuda":
        name = f"{torch.cuda.get_device_name(device)}, CUDA {torch.version.cuda}"
    else:
        name = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
    return f"{device}: {name}, {half}"


def _checks(folder: Path, device: torch.device) -> Iterator[tuple[str, Callable[[], tuple[float, ...]]]]:
    """Every device segments with the models that the CPU trained, so that the masks can be compared."""
    own, cpu = folder / f"{device.type}{device.index}", folder / "cpuNone"

    def train(model: str, bundle: str, start: str | None, settings: dict) -> tuple[float, ...]:
        given = {"dataset_dir": folder / "source", "output_dir": own / model, "device": str(device), "epochs": 1}
        run_bundle(bundle, "train", **given, **settings, **({"checkpoint": cpu / start} if start else {}))
        return ()

    def segment(method: str, model: str) -> tuple[float, ...]:
        out = f"{method} on {model}"
        given: dict = {"dataset_dir": folder / "target", "output_dir": own / out, "device": str(device)}
        given |= {"inferer#tuning#settled": 1} if method == "auto" else {}  # or a good mask would end it at once
        run_bundle(method, checkpoint=cpu / model, **given)
        masks = [next(place.glob("*/*_seg.nii.gz")) for place in dict.fromkeys([own / out, cpu / out])]
        return tuple(_dice(masks[0], other) for other in (next(folder.glob("target/labels/*")), *masks[1:]))

    yield from ((f"training: {model}", partial(train, model, *recipe)) for model, recipe in MODELS.items())
    yield from ((f"{method}, {kind}", partial(segment, method, model)) for method, model, kind in RUNS)


def _row(device: torch.device, title: str, work: Callable[[], tuple[float, ...]]) -> bool:
    start, scores, result = time.perf_counter(), tuple[float, ...](), "ok"
    with _peak_memory(device) as peak:
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                scores = work()
        except (Exception, SystemExit) as error:
            result = " ".join(f"failed: {error}".split())
    if min(scores[1:], default=1) < AGREEMENT:
        result = "failed: it disagrees with the CPU"
    cells = [f"{time.perf_counter() - start:.1f}", f"{max(peak) / 1e9:.2f}", *(f"{x:.3f}" for x in scores), "", ""]
    print("|", " | ".join([str(device), title, *cells[:4], result]), "|", flush=True)
    return result == "ok"


@contextmanager
def _peak_memory(device: torch.device) -> Iterator[list[int]]:
    """Readings in bytes: of torch's tensors on a CUDA device, and else of the whole process."""
    read = partial(torch.cuda.max_memory_allocated, device) if device.type == "cuda" else _resident
    readings, done = [], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            readings.append(read())

    if device.type == "cuda" and torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats(device)
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield readings
    finally:
        done.set()
        watcher.join()
        readings.append(read())


def _resident() -> int:
    return psutil.Process().memory_info().rss


def _dice(*paths: Path) -> float:
    """Of all classes together."""
    first, second = (read_volume(path).voxels for path in paths)
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero((first == second) & (first > 0)) / total) if total else 1.0
