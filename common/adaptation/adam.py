"""Torch's fused Adam without `torch.optim.Optimizer`, which imports the compiler: as slow as a whole adaptation."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam


class Adam:
    def __init__(self, parameters: Sequence[Tensor], learning_rate: float, weight_decay: float) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.state = [(p, torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters]

    def step(self, loss: Tensor) -> None:
        """Move the parameters that `loss` depends on, in place."""
        gradients = torch.autograd.grad(loss, [p for p, *_ in self.state], allow_unused=True)
        # The fused kernel pairs values by their place in memory, so a gradient needs its parameter's layout.
        used = [
            (p, g if g.stride() == p.stride() else torch.empty_like(p).copy_(g), *state)
            for (p, *state), g in zip(self.state, gradients, strict=True)
            if g is not None
        ]
        parameters, grads, means, squares, steps = map(list, zip(*used, strict=True))
        with torch.no_grad():
            adam(
                *(parameters, grads, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self.learning_rate,
                weight_decay=self.weight_decay,
                eps=1e-8,
                maximize=False,
            )
