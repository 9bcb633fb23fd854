import copy

import torch
from torch import nn

from common.adaptation.adam import Adam


def test_it_takes_torchs_own_steps_in_either_layout_and_skips_an_unused_parameter():
    torch.manual_seed(0)
    plain, images = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Tanh()), torch.randn(2, 3, 6, 6)
    tuned, unused = copy.deepcopy(plain).to(memory_format=torch.channels_last), torch.ones(2, requires_grad=True)
    reference = torch.optim.Adam(plain.parameters(), 0.01, weight_decay=0.1)
    ours = Adam([*tuned.parameters(), unused], 0.01, 0.1)
    for _ in range(5):
        reference.zero_grad()
        plain(images).square().mean().backward()
        reference.step()
        ours.step(tuned(images).square().mean())
    torch.testing.assert_close(tuned.state_dict(), plain.state_dict())
    assert unused.tolist() == [1, 1]
