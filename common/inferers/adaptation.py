"""The inferer of Tent and the shape-moment methods."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ..adaptation.loop import Handler, adapt
from ..adaptation.patches import make_runner
from ..adaptation.priors import prior_ratios
from ..adaptation.profiles import Profile
from ..adaptation.slices import Scan
from ..adaptation.tags import describe_tags, estimate_tags, given_tags
from ..losses import Targets, Term
from ..precision import streamline
from ..settings import as_count
from .source import Outcome, SourceInferer


class AdaptationInferer(SourceInferer):
    """Fit the normalization layers to the subject by minimizing a list of loss terms, then segment it.

    Args:
        terms: the loss.
        handlers: attached to each subject's ignite engine, in order.
        settings: those of `SourceInferer`.
    """

    def __init__(
        self, *, terms: Sequence[Term], handlers: Sequence[Handler] = (), method: str = "custom", **settings: Any
    ) -> None:
        self.terms, self.handlers = terms, handlers
        super().__init__(method=method, **settings)

    def schedule(self, profile: str, steps: int | None) -> Profile:
        schedule = super().schedule(profile, steps)
        if not any(term.late for term in self.terms):
            schedule = replace(schedule, late_epochs=0)
        return schedule if steps is None else schedule.with_steps(as_count("steps", steps, least=1))

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            "schedule": vars(self.profile),
            "terms": [repr(term) for term in self.terms],
            "handlers": [repr(handler) for handler in self.handlers],
            "priors": self.priors,
        }

    def segment(self, network: nn.Module, scan: Scan) -> Outcome:
        runner = make_runner(network, scan, tuned=self.profile.tuned)
        parameters = runner.free_norms()
        if runner.tuned and hasattr(network, "segmenter"):  # foreign code may step out of autocast
            streamline(runner.segmenter, scan.slices.device)
        tagged, given = any(term.tagged for term in self.terms), given_tags(scan)
        classes = len(scan.card.structures) if scan.card else None
        masks = None
        if len(scan.priors) != classes or (tagged and len(given) != classes):
            masks = runner.masks(runner.predict(scan.slices))
        prior, described = prior_ratios(scan, masks, overlapping=runner.overlapping)
        present = prior.new_ones(len(scan.slices), len(prior), dtype=torch.bool)
        entries: dict[str, Any] = {"priors": described}
        if tagged:
            present = present if masks is None else estimate_tags(masks, prior)
            for k, tags in given.items():
                present[:, k] = tags
            entries["tags"] = describe_tags(present, scan)
        targets = Targets(prior, present, overlapping=runner.overlapping)
        entries |= adapt(
            runner, parameters, targets, terms=self.terms, handlers=self.handlers, profile=self.profile, seed=self.seed
        )
        return Outcome(runner, scan.slices, runner.predict(scan.slices), entries)
