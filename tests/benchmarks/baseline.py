"""The paper's TTAS_RC recipe as a plain float32 PyTorch loop. It shares no code with the product."""

import copy
import time

import torch
from torch import nn

EPOCHS, WARM_UP, BATCH = 350, 150, 22


def centroids(probs):
    rows, columns = torch.meshgrid(*(torch.arange(n, device=probs.device) for n in probs.shape[2:]), indexing="ij")
    mass = probs.sum((2, 3)) + 1e-6
    return torch.stack([(probs * rows).sum((2, 3)) / mass, (probs * columns).sum((2, 3)) / mass], 2)


def seconds(network, slices, prior, present, *, epochs):
    """The recipe's time: `epochs` of each phase are timed and scaled to 150 and 200, and one prediction is added."""
    network = copy.deepcopy(network).requires_grad_(False).train()
    norms = [p for m in network.modules() if isinstance(m, nn.BatchNorm2d) for p in m.requires_grad_().parameters()]
    optimizer = torch.optim.Adam(norms, 5e-4, weight_decay=1e-4)
    weights, foreground = (1 / prior / (1 / prior).sum())[:, None, None], prior[1:] * present
    ratios, target = torch.cat([1 - foreground.sum(1, keepdim=True), foreground], 1), 0
    batches = torch.arange(len(slices)).tensor_split(-(-len(slices) // BATCH))

    def step(batch, late):
        probs = network(slices[batch]).softmax(1)
        ratio = probs.mean((2, 3))
        loss = -(weights * probs * (probs + 1e-10).log()).sum(1).mean()
        loss += (ratio * ((ratio + 1e-10).log() - (ratios[batch] + 1e-10).log())).sum(1).mean()
        if late:
            loss += 1e-4 * ((centroids(probs[:, 1:]) - target).square().sum(2) * present[batch]).sum(1).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return probs.detach()

    def timed(work):
        start = time.perf_counter()
        float(work())  # waits for a GPU
        return time.perf_counter() - start

    def phase(late):
        nonlocal target
        optimizer.state.clear()  # each phase is a run of its own
        for _ in range(epochs):
            found = [centroids((step(batch, late)[:, 1:] > 0.5).float()) for batch in batches]
            target = torch.cat(found).mean(0)
        return target.sum()

    step(batches[0], False)  # the first step also picks the kernels
    loop = (WARM_UP * timed(lambda: phase(False)) + (EPOCHS - WARM_UP) * timed(lambda: phase(True))) / epochs
    with torch.no_grad():
        return loop + timed(lambda: sum(network(slices[batch]).softmax(1).sum() for batch in batches))
