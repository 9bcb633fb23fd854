"""Timing, and Markdown tables."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from unittest.mock import patch

import torch
from common.adaptation.priors import prior_ratios
from common.adaptation.runner import Runner
from common.adaptation.tags import given_tags
from common.inferers.source import as_scan
from ignite.engine import Events

import common
from common.catalog import BUNDLES
from common.engine.profiles import PROFILES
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
        common.to_network_grid("image", card),
        common.AttachOptionsd("image", card),
    ):
        data = transform(data)
    return data["image"][None].to(DEVICE)


def report(method, volume, network, **settings):
    return json.loads(common.make_inferer(method, **settings)(volume, network).meta["report"])


def recipe_seconds(volume, network, *, epochs):
    """The baseline, `profile: paper`, `fast`, and one forward pass. The first two are scaled up from `epochs`."""
    scan = as_scan(volume, network, {})
    runner = Runner(network, scan, tuned=True)
    prior, present = prior_ratios(scan, None, overlapping=False)[0], torch.stack(list(given_tags(scan).values()), 1)
    stack = runner.stack(scan.slices, torch.arange(len(scan.slices)))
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
        whole = json.loads(inferer(volume, network).meta["report"])["seconds"]
    early, late = stamps[epochs] - stamps[0], stamps[-1] - stamps[epochs]
    paper = whole - early - late + (150 * early + 200 * late) / epochs

    fast = report("ttas_rc", volume, network)["seconds"]
    return plain, paper, fast, clock(lambda: float(runner.predict(scan.slices).sum()))


def process(*arguments):
    """The seconds and the peak resident GB of a new Python process."""
    command = [sys.executable, "-S", "-c", WATCHER, sys.executable, *map(str, arguments)]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2:]
    return float(seconds), int(kilobytes) * 1024 / 1e9


def command_line(bundle, config="inference", **settings):
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    return process("-m", "monai.bundle", "run", "--config_file", BUNDLES / bundle / f"configs/{config}.yaml", *options)
