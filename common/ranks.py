"""Share a cohort among the processes of `torchrun`. They exchange only rows of text: never gradients or weights."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from typing import TypeVar

import torch.distributed as dist

T = TypeVar("T")


def rank() -> int:
    return int(os.environ.get("RANK", "0"))


def world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))


def my_share(items: Sequence[T]) -> list[T]:
    return list(items[rank() :: world_size()])


def gather(items: list[T]) -> list[T]:
    """Every rank's items, on every rank. Waits for the slowest."""
    if world_size() == 1:
        return items
    if not dist.is_initialized():
        dist.init_process_group("gloo", timeout=timedelta(days=7))
        atexit.register(dist.destroy_process_group)
    shares: list[list[T]] = [[] for _ in range(world_size())]
    dist.all_gather_object(shares, items)
    return [item for share in shares for item in share]
