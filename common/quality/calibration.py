"""From evidence to an estimate of Dice: a logistic regression that knows no task.

`calibration.json` is written by `tests/benchmarks/calibrate.py`. Beside the weights that were fitted on `all` tasks, it
has those fitted without each, so that a task can be scored by a judge that has never seen it.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

from ..settings import as_choice
from .evidence import Evidence

KINDS = ["nothing", "size", "shape"]  # by the most that is known of a class
IN_PLACE = 0.6  # the distance from their spots within which right masks lie


def features(evidence: Evidence) -> np.ndarray:
    """A constant, then a number for each piece of evidence that there is: place, agreement, edges, size, shape."""
    values = [1, np.log(max(evidence.place / IN_PLACE, 1)), evidence.agreement**2]
    values += [np.log(np.clip(evidence.edges, 0.5, 2))]
    if evidence.size is not None:
        values += [np.log1p(evidence.size**2)]
        values += [] if evidence.shape is None else [logit(np.clip(evidence.shape, 0.3, 0.98))]
    return np.array(values)


@cache
def calibration(name: str) -> dict[str, list[float]]:
    return as_choice("calibration", name, json.loads(Path(__file__).with_suffix(".json").read_bytes()))


def contributions(evidence: Evidence, name: str) -> np.ndarray:
    """Of each feature, to the log odds of the estimate."""
    values = features(evidence)
    return values * calibration(name)[KINDS[len(values) - 4]]


def estimate(evidence: Evidence, name: str) -> float:
    return float(expit(contributions(evidence, name).sum()))
