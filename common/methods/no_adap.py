"""The inferer that does not adapt, and the frame of all that do."""

import copy
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from torch import Tensor, nn

from ..engine.collect import NotFiniteError
from ..engine.devices import repeatable, within_memory
from ..engine.profiles import PROFILES, Profile
from ..engine.runner import Runner
from ..engine.scan import Scan
from ..errors import InputError
from ..files import digest
from ..models.prediction import activate
from ..models.priors import known_priors, read_priors
from ..models.segmenter import Segmenter
from ..models.third_party import as_segmenter
from ..quality.calibration import calibration as calibration_named
from ..quality.second_look import look_again
from ..settings import as_choice, as_count
from ..shape import whole
from ..version import versions
from .layouts import Layout, best_layout
from .results import Case, Outcome, Report, Result


class SourceInferer(Inferer):
    """Segment a volume with a 2D or 3D network as it is. The adapting inferers override `segment`.

    Called on one subject of shape (1, C, H, W, slices), it returns (1, K, H, W, slices) class probabilities as a
    `MetaTensor` whose `meta["report"]` is a JSON string. It works on a copy: the caller's network never changes.

    Args:
        profile: `fast` or `paper`.
        steps: a number of optimizer steps, instead of the profile's.
        priors: mean area in mm² on a slice that holds the class, by class name or code (by output channel for a
            network from Python); or a file from `tta-bundles priors`. They replace the model's.
        calibration: of the judge: `all`, or one that was fitted without some task, as `without_prostate` was.
        method: the name that the report gives.
    """

    save_clone = False  # whether a run writes the clone
    one_pass = False  # whether the source's mask is that of the first fold alone, unflipped

    def __init__(
        self,
        *,
        profile: str = "fast",
        steps: int | None = None,
        priors: Mapping[Any, Any] | str | None = None,
        seed: int = 0,
        calibration: str = "all",
        method: str = "no_adap",
    ) -> None:
        self.options: dict[str, Any] = {"profile": profile, "steps": steps}
        self.profile = self.schedule(profile, steps)
        self.priors, self.seed, self.method = read_priors(priors), as_count("seed", seed), method
        self.calibration = calibration
        calibration_named(calibration)

    def schedule(self, profile: str, steps: int | None) -> Profile:
        return as_choice("profile", profile, PROFILES)

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the mask, beside the scan, its tags and the network."""
        shown = {k: v if isinstance(v, int | float) else digest(v) for k, v in self.priors.items()}  # shapes are long
        return {"profile": self.profile.name, "calibration": self.calibration, "priors": shown}

    def check(self, model: Segmenter) -> None:
        """Raise an `InputError` if these settings cannot work with the model, whatever the scan."""
        if model.card.structures:
            model.card.check_priors(known_priors(self.priors, model.card.structures))

    def choose_layout(self, case: Case) -> tuple[Layout, list[str]]:
        """How to lay the slices out, and any warning about it."""
        return (Layout(), []) if case.scan.origin.oriented else best_layout(case)

    def segment(self, case: Case) -> Outcome:
        """The method itself."""
        return Outcome(case.source, case.runner)

    def infer(self, inputs: Tensor, network: nn.Module) -> Result:
        """As calling it does, but without the dense probabilities, which for many classes may not fit in memory."""
        self.check(model := as_segmenter(network))
        # Tensors made in inference mode can never take part in a backward pass, so leave it before copying anything.
        with torch.inference_mode(False), torch.no_grad(), torch.autocast(inputs.device.type, enabled=False):
            request = (scan := Scan.of(inputs)).origin.request
            own = self.with_options(request.options if request else {})
            with repeatable(inputs.device, tuned=own.profile.tuned):
                return within_memory(partial(own._infer, model=model), scan)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """A copy with another `profile` or other `steps`, so that a request's are its own."""
        own = copy.copy(self)
        own.options = {**self.options, **options}
        own.profile = self.schedule(**own.options)
        return own

    def in_one_pass(self) -> Self:
        """A copy for a quick look. An nnU-Net's whole recipe can take 40 passes."""
        own = copy.copy(self)
        own.one_pass = True
        return own

    def __call__(self, inputs: Tensor, network: nn.Module) -> MetaTensor:  # type: ignore[override]
        result = self.infer(inputs, network)
        prediction, box = result.prediction, whole(result.prediction.shape)
        if for_bundle := Scan.requested(inputs):  # whose hosts take only a tensor. `ToMaskd` reads the result
            labels = np.zeros(prediction.shape, np.min_scalar_type(len(prediction.regions)))
            for k, mask in prediction.masks.items():
                mask.paint(labels, box, k)
            values = torch.from_numpy(labels)[None]
        else:
            values = activate(prediction.logits(box).to(inputs.device), 0, overlapping=prediction.overlapping)
        answer = MetaTensor(values.movedim(1, 1 + result.placement.across)[None])
        if isinstance(inputs, MetaTensor):
            answer.copy_meta_from(inputs)
        answer.meta |= {"result": result} if for_bundle else {"report": json.dumps(result.report.to_dict())}
        return answer

    def _infer(self, scan: Scan, model: Segmenter) -> Result:
        start, warnings = time.perf_counter(), [*scan.origin.notes, *scan.placement.warnings]
        case = self._open(scan, model)
        layout, said = self.choose_layout(case)
        if layout != Layout():
            case = self._open(layout.apply(scan), model)
        warnings += said
        try:
            outcome = self.segment(case)
        except NotFiniteError:
            outcome = Outcome(case.source, case.runner)
            warnings.append("Adaptation gave a non-finite loss, so this is the unadapted prediction.")
        warnings += outcome.warnings
        if outcome.prediction is case.source:
            verdict = case.verdict
        else:
            look = outcome.look or look_again(outcome.runner, outcome.prediction)
            verdict = case.judge.verdict(outcome.prediction.masks, look)

        conditions = {"seed": self.seed, "settings": self.settings, "device": str(scan.slices.device)}
        conditions |= {"threads": torch.get_num_threads(), "versions": versions()}
        if (count := scan.origin.non_finite_voxels) is not None:
            conditions |= {"slice_axis": scan.placement.file_axis, "non_finite_voxels": count}
        seconds, shown = time.perf_counter() - start, outcome.runner.scan.slices
        report = Report(self.method, seconds, verdict, warnings, outcome.history, outcome.details, conditions)
        clone = scan.to_volume(layout.undo(shown)).cpu() if shown is not case.scan.slices or self.save_clone else None
        source = layout.restore(case.source)
        prediction = source if outcome.prediction is case.source else layout.restore(outcome.prediction)
        return Result(prediction, source, scan.placement, report, clone)

    def _open(self, scan: Scan, model: Segmenter) -> Case:
        runner = Runner.of(model, scan, tuned=False)
        runner = runner.first() if self.one_pass else runner
        runner = replace(runner, tuned=self.profile.tuned and (model.card.takes_bfloat16 or runner.worth_tuning))
        try:
            source = runner.predict()
        except NotFiniteError:
            raise InputError("the network's output is not finite. Check its weights, and the scan for NaN.") from None
        priors = known_priors(self.priors, model.card.named(len(source.regions)))
        return Case(model, runner, source, priors, self.calibration)
