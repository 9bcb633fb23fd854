import itertools
import math

import pytest
import torch

from common.engine.patches import shuffled


@pytest.mark.parametrize(("count", "size"), [(1, 8), (7, 8), (9, 8), (24, 22), (76, 8), (256, 22)])
def test_a_pass_visits_every_slice_once_in_batches_that_span_the_volume(count, size):
    length = math.ceil(count / size)
    batches = list(itertools.islice(shuffled(count, size, torch.Generator().manual_seed(0)), length))
    assert sorted(torch.cat(batches).tolist()) == list(range(count))
    assert all(len(batch) <= size and batch.min() < length and batch.max() >= count - 2 * length for batch in batches)
