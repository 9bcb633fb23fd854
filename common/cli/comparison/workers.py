"""Do independent runs side by side. On a CPU, processes of one thread get more done than one process with them all."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

Mapper = Callable[[Callable, Sequence[tuple]], list[Any]]  # a function, and the arguments of each call


@contextmanager
def mapper(workers: int) -> Iterator[Mapper]:
    if workers == 1:
        yield lambda function, jobs: [function(*job) for job in jobs]
        return
    threads, context = (
        max(1, min(torch.get_num_threads(), (os.cpu_count() or 1) // workers)),
        multiprocessing.get_context("spawn"),
    )
    with ProcessPoolExecutor(workers, context, torch.set_num_threads, (threads,)) as pool:
        yield lambda function, jobs: list(pool.map(function, *zip(*jobs, strict=True))) if jobs else []
