"""What a GPU needs to give the same answer twice, and to give one when its memory runs out."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import torch

from ..errors import out_of_memory
from .scan import Scan

T = TypeVar("T")

ON_THE_CPU = "The GPU ran out of memory, so this scan was segmented on the CPU."


@contextmanager
def repeatable(device: torch.device, *, tuned: bool) -> Iterator[None]:
    """On CUDA, deterministic kernels, and TensorFloat-32 only if `tuned`. Torch's switches are put back afterwards."""

    def switch(owner: Any, name: str, value: object) -> None:
        undo.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    with ExitStack() as undo:
        if device.type == "cuda":
            switch(torch.backends.cudnn, "benchmark", False)
            switch(torch.backends.cudnn, "deterministic", True)
            switch(torch.utils.deterministic, "fill_uninitialized_memory", False)
            for operation in () if tuned else (torch.backends.cudnn.conv, torch.backends.cuda.matmul):  # type: ignore[attr-defined]
                switch(operation, "fp32_precision", "ieee")
            undo.callback(torch.set_deterministic_debug_mode, mode := torch.get_deterministic_debug_mode())
            torch.set_deterministic_debug_mode(mode or "warn")  # a user's network may need a kernel that has none
        yield


def within_memory(work: Callable[[Scan], T], scan: Scan) -> T:
    """If the scan's device runs out, begin again with less on it, and then on the CPU."""
    if scan.slices.device == torch.device("cpu"):
        return work(scan)
    for frugal in (False, True):
        try:
            return work(replace(scan, frugal=frugal))
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
        gc.collect()  # an ignite engine refers to itself, and holds the step's tensors
    return work(Scan(scan.slices.cpu(), replace(scan.origin, notes=[*scan.origin.notes, ON_THE_CPU])))
