"""What the benchmarks share: inputs, timing and Markdown tables."""

import subprocess
import sys
import time

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F

import common
from common.catalog import BUNDLES
from common.cli.doctor import describe_device, machine
from common.settings import as_device

from ..support import save, voxels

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


def stretched(scan, shape, path, spacing=None):
    """A real scan on a finer grid, with noise so that it compresses as one of that size does."""
    image, values = nib.load(scan), torch.from_numpy(voxels(scan).astype(np.float32))
    values = F.interpolate(values[None, None], shape, mode="trilinear")[0, 0].numpy().astype(np.int16)
    values += np.random.default_rng(0).integers(4, size=shape, dtype=np.int16)
    scale = np.divide(spacing, image.header.get_zooms()) if spacing else np.divide(image.shape, shape)
    return save(path, values, image.affine @ np.diag([*scale, 1]))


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


def process(*arguments):
    """The seconds and the peak resident GB of a new Python process."""
    command = [sys.executable, "-S", "-c", WATCHER, sys.executable, *map(str, arguments)]
    seconds, kilobytes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-2:]
    return float(seconds), int(kilobytes) * 1024 / 1e9


def command_line(bundle, config="inference", **settings):
    options = [part for key, value in settings.items() for part in (f"--{key}", value)]
    return process("-m", "monai.bundle", "run", "--config_file", BUNDLES / bundle / f"configs/{config}.yaml", *options)
