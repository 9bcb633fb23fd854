"""The largest scan that is read."""

import math
from collections.abc import Sequence

from ..errors import InputError

MAX_VOXELS = 2**31


def check_size(shape: Sequence[int]) -> None:
    """Call this on a header's word, before any memory is allocated."""
    if math.prod(shape) > MAX_VOXELS:
        raise InputError(f"claims {' × '.join(map(str, shape))} voxels, and the limit is {MAX_VOXELS:,}. Crop it.")
