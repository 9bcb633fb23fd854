"""Versions of a scan that the network may find more familiar, and their predictions on the scan's own grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from ...data.resampling import between, reach, resample
from ...data.tally import Tally
from ...data.voxel_set import VoxelSet
from ...engine import contrast
from ...engine.loop import History
from ...engine.norms import batch_norms
from ...engine.runner import Runner
from ...engine.scan import Request
from ...engine.views import View
from ...errors import InputError
from ...models.prediction import Prediction, Region
from ...quality.second_look import Sighting, look_again
from ...settings import as_flag, as_number
from ...shape import Box, box_shape, whole
from ..latent_search import SEARCHES, find_clones, ssim_distance
from ..results import Case
from ..shape_moments import AdaptationInferer

ROOM = 2**25  # voxels that a candidate's classes, or one class's box, may have: memory's limit
FAINT = 0.02  # a lower probability is not kept
CURVES = {
    "brighter": contrast.brighter,
    "darker": contrast.darker,
    "equalized": contrast.equalized,
    "inverted": contrast.inverted,
}

Witness = Mapping[int, tuple[Tally, Sighting]]  # by class, its probabilities and its second look, on the scan's grid


@dataclass(frozen=True)
class Candidate:
    """What is done to a scan, in this order.

    Attributes:
        window: the rows and columns that it is cropped to.
        shading: whether slow changes of brightness are divided out.
        curve: a name in `CURVES`.
        zoom, degrees: how it is scaled and turned.
        clone: whether the model's VAE redraws it.
        statistics: its share, from 0 to 1, in BatchNorm's statistics.
    """

    window: Box | None = field(default=None, hash=False)
    shading: bool = False
    curve: str | None = None
    zoom: float = 1.0
    degrees: float = 0.0
    clone: bool = False
    statistics: float = 0.0

    def __post_init__(self) -> None:
        as_number("statistics", self.statistics, most=1), as_number("zoom", self.zoom, least=0.1, most=10)
        as_flag("clone", self.clone), as_flag("shading", self.shading), as_number("degrees", self.degrees, least=-180)
        if self.curve not in (None, *CURVES):
            raise InputError(f"a candidate's curve must be one of {', '.join(CURVES)}, but is {self.curve!r}.")

    def suits(self, case: Case) -> bool:
        has_statistics = bool(batch_norms(case.runner.networks[0]))
        return (case.model.vae is not None or not self.clone) and (has_statistics or not self.statistics)

    def cuts(self, mask: VoxelSet) -> bool:
        """Whether the mask runs into a side of its window that is no side of the scan."""
        sides = zip(self.window, mask.box[1:], mask.shape[1:], strict=True) if self.window and len(mask) else ()
        return any(0 < side.start >= span.start or size > side.stop <= span.stop for side, span, size in sides)

    def describe(self) -> list[str]:
        said = {
            "cropped to the anatomy": self.window,
            "uneven brightness removed": self.shading,
            f"contrast {self.curve if self.curve in ('equalized', 'inverted') else f'made {self.curve}'}": self.curve,
            f"shown {abs(self.zoom - 1):.0%} {'larger' if self.zoom > 1 else 'smaller'}": self.zoom != 1,
            f"turned by {abs(self.degrees):g}°": self.degrees,
            "redrawn in the style of the training scans": self.clone,
            "the network's sense of brightness and contrast matched to this scan": self.statistics,
        }
        return [text for text, done in said.items() if done]

    @property
    def view(self) -> View:
        return View(self.degrees, self.zoom)

    def runner(self, case: Case, number: int, *, tuned: bool) -> Runner:
        """One pass on this version, but for its `statistics`. Each `number` takes the model's next fold and flip."""
        scan = case.scan.cropped(self.window) if self.window else case.scan
        slices = contrast.as_a_whole(scan.slices, case.scan.slices) if self.window else scan.slices
        slices = contrast.without_shading(slices, scan.spacing[1:]) if self.shading else slices
        slices = CURVES[self.curve](slices) if self.curve else slices
        slices = self.view(slices) if self.view != View() else slices
        if self.clone and case.model.vae:
            search = replace(SEARCHES["fast"], epochs=0, tuned=tuned)
            slices, _ = find_clones(case.model.vae, slices, distance=ssim_distance, search=search, handlers=(), seed=0)
        runner = replace(case.runner.single(number, tuned=tuned), scan=replace(scan, slices=slices))
        return runner.copied() if self.statistics else runner

    def places(self, shape: tuple[int, ...]) -> np.ndarray:
        """For each of its pixels, the one that it shows of a scan of this shape."""
        pixels = np.arange(shape[1] * shape[2], dtype=np.int32).reshape(shape[1:])[self.window or whole(shape[1:])]
        return pixels.ravel()[replace(self.view, nearest=True).sources(*pixels.shape)]

    def witness(self, case: Case, number: int, *, tuned: bool) -> Witness:
        if self == Candidate():
            return {k: (self.tally(region, case.scan.shape), case.look[k]) for k, region in case.source.regions.items()}
        runner = self.runner(case, number, tuned=tuned)
        return self._witness(runner, runner.predict_mixed(self.statistics, ROOM), case.scan.shape)

    def adapted(
        self, case: Case, tags: dict[int, np.ndarray], method: AdaptationInferer, *, tuned: bool
    ) -> tuple[Witness, History]:
        """Of a network whose norm layers were fitted to this version."""
        runner = self.runner(case, 0, tuned=tuned).copied()
        origin = replace(runner.scan.origin, request=Request(tags=tags))
        runner = replace(runner, scan=replace(runner.scan, origin=origin))
        source = runner.predict_mixed(self.statistics, ROOM)
        outcome = method.adapt(runner, replace(case, runner=runner, source=source))
        return self._witness(runner, outcome.prediction, case.scan.shape), outcome.history

    def _witness(self, runner: Runner, prediction: Prediction, shape: tuple[int, ...]) -> Witness:
        look = look_again(runner, prediction, self.places(shape), shape)
        return {k: (self.tally(region, shape), look[k]) for k, region in prediction.regions.items()}

    def tally(self, region: Region, shape: tuple[int, ...]) -> Tally:
        return self._uncrop(self._unview(region), shape)

    def _unview(self, region: Region) -> Tally:
        likely, shape = region.probs > FAINT, region.voxels.shape
        seen = Tally(region.voxels[likely], region.probs[likely].astype(np.float32))
        if self.view == View():
            return seen
        to_scan, indices, values = self.view.matrix(*shape[1:]), [np.zeros(0, np.int32)], [np.zeros(0, np.float32)]
        for first in range(0, shape[0], 16):
            if len(part := seen.voxels[seen.voxels.within(slice(first, first + 16))]):
                target = (part.slices, *reach(to_scan, part.box, shape, margin=1)[1:])
                source = (part.slices, *reach(to_view := np.linalg.inv(to_scan), target, shape)[1:])
                probs = resample(
                    torch.from_numpy(seen.dense(source))[None], between(to_view, target, source), box_shape(target)
                )
                indices.append(VoxelSet.from_box(shape, target, kept := probs[0].numpy() > FAINT).index)
                values.append(probs[0].numpy()[kept])
        return Tally(VoxelSet(shape, np.concatenate(indices)), np.concatenate(values))

    def _uncrop(self, probs: Tally, shape: tuple[int, ...]) -> Tally:
        if not self.window:
            return probs
        slices, rows, columns = probs.voxels.coordinates()
        index = (slices * shape[1] + rows + self.window[0].start) * shape[2] + columns + self.window[1].start
        return Tally(VoxelSet(shape, index), probs.values)
