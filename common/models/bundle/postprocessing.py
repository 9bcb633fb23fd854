"""A bundle's own way from logits to a mask: activation, inversion, rounding, cleaning and label codes, in its order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor
from torch import Tensor

from ...errors import InputError, describe
from .config import Invert, Save

_BY_SHAPE = (transforms.KeepLargestConnectedComponentd, transforms.RemoveSmallObjectsd, transforms.FillHolesd)
_SURE = 20.0  # a logit

Inversion = Callable[..., Tensor]  # of values, and whether to take the `nearest`


@dataclass(frozen=True)
class Postprocessing:
    """`steps` work on `key`, hold exactly one `Invert`, and leave their result under `output`."""

    steps: list
    key: str
    output: str

    @classmethod
    def of(cls, steps: list) -> "Postprocessing":
        keys = [key for step in steps if isinstance(step, transforms.MapTransform) for key in step.keys]
        key = "pred" if "pred" in keys or not keys else str(keys[0])
        saved = [str(k) for step in steps if isinstance(step, Save) for k in step.keys if k not in ("image", "label")]
        output = key if key in saved or not saved else saved[0]
        inverts = [step for step in steps if isinstance(step, Invert) and {key, output} & set(step.keys)]
        steps = [step for step in steps if step in inverts[:1] or not isinstance(step, Invert | Save)]
        for step in steps:
            if isinstance(step, transforms.MapTransform):
                step.allow_missing_keys = True
        rounded = any(isinstance(step, transforms.AsDiscreted) for step in steps)
        return cls(steps if inverts else [*steps, Invert(output, rounded)], key, output)

    def has(self, kind: type, option: str) -> bool:
        """Whether a step of this kind sets this option for the prediction."""
        return any(self._option(step, option) not in (None, False) for step in self.steps if isinstance(step, kind))

    @property
    def inversion(self) -> int:
        return next(n for n, step in enumerate(self.steps) if isinstance(step, Invert))

    @property
    def nearest(self) -> bool:
        nearest = self.steps[self.inversion].nearest
        return bool(nearest.get(self.output, nearest.get(self.key)))

    @property
    def activates_first(self) -> bool:
        return any(isinstance(step, transforms.Activationsd) for step in self.steps[: self.inversion])

    def plain_rounding(self) -> int | None:
        """The place of the step that rounds, if it and all before it do only what a `Prediction` does of itself."""
        activated = False
        for n, step in enumerate(self.steps):
            if isinstance(step, transforms.AsDiscreted):
                last = all(isinstance(later, Invert) for later in self.steps[n + 1 :])
                if self._option(step, "argmax"):
                    return n if last or not self._option(step, "to_onehot") else None
                return n if last and self._option(step, "threshold") == (0.5 if activated else 0) else None
            if isinstance(step, transforms.Activationsd) and not self._option(step, "other"):
                activated = True
            elif not isinstance(step, Invert):
                return None
        return None

    def run(self, values: Tensor, affine: Tensor, data: dict[str, Any], invert: Inversion, steps: Sequence) -> Tensor:
        """Put (C, X, Y, Z) values through some of the steps. `data` is what else they may read."""
        data = data | {self.key: MetaTensor(values, affine)}
        for step in steps:
            try:
                if isinstance(step, Invert):
                    for key in {self.key, self.output} & set(step.keys) & data.keys():
                        data[key] = invert(_plain(data[key]).float(), nearest=self.nearest)
                else:
                    data = step(data)
            except Exception as error:  # a bundle's transform can raise anything
                raise InputError(
                    f"source_bundle's postprocessing fails in {type(step).__name__}: {describe(error)}. It can be "
                    "changed with --source_overrides."
                ) from None
        return _plain(data[self.output])

    def probe(self, channels: int, lit: int | None) -> np.ndarray:
        """What it makes of a voxel at which just this channel, or none, is sure: a value per channel of its result."""
        logits = torch.full((channels, 4, 4, 4), -_SURE)
        logits[lit if lit is not None else slice(0)] = _SURE
        steps = [step for step in self.steps if not isinstance(step, _BY_SHAPE)]
        return self.run(logits, torch.eye(4), {}, lambda values, nearest: values, steps)[:, 2, 2, 2].numpy()

    def _option(self, step: Any, name: str) -> Any:
        return vars(step)[name][step.keys.index(self.key)] if self.key in step.keys else None


def _plain(values: Any) -> Tensor:
    """With its channel axis, which a bundle may squeeze away before saving."""
    tensor = torch.as_tensor(values).as_subclass(Tensor)
    return tensor[None] if tensor.ndim == 3 else tensor
