"""Cheap guesses at a subject's mask: each is one pass of one network, on some version of the scan."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from nibabel.affines import from_matvec

from ...data.resampling import between, reach, resample
from ...data.voxel_set import VoxelSet
from ...engine.norms import batch_norms
from ...engine.views import View, gamma
from ...models.prediction import Odds, Prediction, Region
from ...settings import as_flag, as_number
from ...shape import box_shape
from ..latent_search import SEARCHES, find_clones, ssim_distance
from ..results import Case

FAINT = -7.0  # a logit below which a zoomed candidate's class is dropped


@dataclass
class Candidate:
    """One way to look at a scan.

    Attributes:
        statistics: the subject's share, from 0 to 1, in BatchNorm's statistics.
        zoom: a factor on the scan's size.
        power: of a gamma curve on its intensities.
        clone: segment its clone. Such a candidate is left out when the model has no VAE.
    """

    statistics: float = 0.0
    zoom: float = 1.0
    power: float = 1.0
    clone: bool = False

    def __post_init__(self) -> None:
        self.statistics, self.clone = as_number("statistics", self.statistics, most=1), as_flag("clone", self.clone)
        self.zoom, self.power = (as_number(key, vars(self)[key], least=0.1, most=10) for key in ("zoom", "power"))

    def suits(self, case: Case) -> bool:
        """Whether it can be made, and would differ from the source prediction."""
        if self.clone:
            return case.model.vae is not None
        return self.zoom != 1 or self.power != 1 or bool(self.statistics and batch_norms(case.runner.networks[0]))

    def predict(self, case: Case, number: int, *, tuned: bool, room: float) -> Prediction:
        """Candidates of different `number` take the model's folds and flips in turn."""
        slices = case.scan.slices if self.power == 1 else gamma(case.scan.slices, self.power)
        view = None if self.zoom == 1 else View(zoom=self.zoom)
        if self.clone and case.model.vae:
            slices, view = view(slices) if view else slices, None
            search = replace(SEARCHES["fast"], epochs=0, tuned=tuned)
            slices, _ = find_clones(case.model.vae, slices, distance=ssim_distance, search=search, handlers=(), seed=0)
        runner = case.runner.single(number, tuned=tuned).showing(slices)
        runner.mix_statistics(self.statistics, view)
        prediction = runner.predict(view, room)
        if self.zoom == 1:
            return prediction
        shape, overlapping = prediction.shape, prediction.overlapping
        odds = {k: self._unzoomed(prediction.regions.pop(k)) for k in list(prediction.regions)}
        return Prediction.of(shape, odds, overlapping=overlapping)

    def _unzoomed(self, region: Region) -> Odds:
        shape, likely = region.voxels.shape, region.voxels[region.logits > FAINT]
        scale = np.array([1, self.zoom, self.zoom])
        matrix = from_matvec(np.diag(scale), (1 - scale) * (np.array(shape) - 1) / 2)
        indices, logits = [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for first in range(0, shape[0], 16):
            if len(part := likely[likely.within(slice(first, first + 16))]):
                target = reach(np.linalg.inv(matrix), part.box, shape)
                source = reach(matrix, target, shape)
                zoomed = torch.from_numpy(region.logits_in(source))[None]
                values = resample(zoomed, between(matrix, target, source), box_shape(target))[0].numpy()
                indices.append(VoxelSet.from_box(shape, target, values > FAINT).index)
                logits.append(values[values > FAINT])
        return Odds(VoxelSet(shape, np.concatenate(indices)), np.concatenate(logits))
