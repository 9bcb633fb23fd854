"""Timing, and Markdown tables."""

import math
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import torch
from ignite.engine import Events

import common
from common.catalog import BUNDLES
from common.cli.doctor import describe_device, machine
from common.engine.profiles import PROFILES
from common.engine.runner import Runner
from common.engine.scan import Scan
from common.settings import as_device

from . import baseline

DEVICE = as_device("auto")
# A child's peak memory starts at its parent's, so a small process stands between.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def line(*cells):
    print(
        "|",
        " | ".join(
            f"{c:.3g}" if isinstance(c, float) and c < 1000 else f"{c:.0f}" if isinstance(c, float) else str(c)
            for c in cells
        ),
        "|",
        flush=True,
    )


def head(title, *cells):
    print(f"\n## {title}\n")
    line(*cells)
    line("---", *["--:"] * (len(cells) - 1))


def size(shape):
    return " × ".join(map(str, shape))


def hardware():
    print(machine(), "", describe_device(DEVICE), sep="\n")


def clock(work, *args, **settings):
    start = time.perf_counter()
    work(*args, **settings)
    return time.perf_counter() - start


def load(path, network):
    """A scan as an inferer takes it, with tags from its label."""
    data = {"image": path, "label": path.parents[1] / "labels" / path.name, "tags": "labels"}
    card = network.card
    for transform in (
        common.LoadScand("image"),
        common.ToModelGridd("image", card),
        common.AttachOptionsd("image", card),
    ):
        data = transform(data)
    return data["image"][None].to(DEVICE)


def report(method, volume, network, **settings):
    return common.make_inferer(method, **settings).infer(volume, network).report.to_dict()


def recipe_seconds(volume, network, *, epochs):
    """The baseline, `profile: paper`, `fast`, and one forward pass. The first two are scaled up from `epochs`."""
    scan = Scan.of(volume)
    runner, slice_mm2 = Runner.of(network, scan, tuned=True), math.prod([*scan.spacing[1:], *scan.shape[1:]])
    ratios = torch.tensor([structure.area_mm2 / slice_mm2 for structure in network.card.structures], device=DEVICE)
    prior = torch.cat([1 - ratios.sum()[None], ratios])
    present = torch.stack([torch.from_numpy(tags) for tags in scan.origin.request.tags.values()], 1).to(DEVICE)
    stack = runner.images(runner.tiles.windows)[:, 0]
    plain = baseline.seconds(network.segmenter.to(DEVICE), stack, prior, present, epochs=epochs)

    stamps = []

    class Stopwatch:
        def attach(self, engine):
            engine.add_event_handler(
                Events.STARTED | Events.EPOCH_COMPLETED, lambda: stamps.append(time.perf_counter())
            )

    with patch.dict(PROFILES, paper=replace(PROFILES["paper"], epochs=epochs, late_epochs=epochs)):
        inferer = common.make_inferer("ttas_rc", profile="paper")
        inferer.handlers = [*inferer.handlers, Stopwatch()]
        whole = inferer.infer(volume, network).report.seconds
    early, late = stamps[epochs] - stamps[0], stamps[-1] - stamps[epochs]
    paper = whole - early - late + (150 * early + 200 * late) / epochs

    fast = report("ttas_rc", volume, network)["seconds"]
    return plain, paper, fast, clock(runner.predict)


def process(*arguments):
    """The seconds and the peak resident GB of a new Python process."""
    command = [sys.executable, "-S", "-c", WATCHER, sys.executable, *map(str, arguments)]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2:]
    return float(seconds), int(kilobytes) * 1024 / 1e9


def command_line(bundle, config="inference", **settings):
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    return process("-m", "monai.bundle", "run", "--config_file", BUNDLES / bundle / f"configs/{config}.yaml", *options)
