"""The inferer of Tent and the shape-moment methods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from ..adaptation.loop import Handler, adapt
from ..adaptation.norms import free_norms
from ..adaptation.priors import known_areas, prior_ratios
from ..adaptation.slices import Scan, hard_masks, predict
from ..adaptation.tags import describe_tags, estimate_tags, given_tags
from ..losses import Targets, Term
from ..settings import as_count
from .source import SourceInferer


class AdaptationInferer(SourceInferer):
    """Fit the normalization layers to the subject by minimizing a list of loss terms, then segment it.

    Args:
        terms: the loss.
        handlers: attached to each subject's ignite engine, in order.
        priors: mean area in mm² on a slice that holds the class, by class name or code (by output channel for a
            network without a card). They replace the card's.
        steps: a number of optimizer steps, instead of the profile's.
    """

    def __init__(
        self,
        *,
        terms: Sequence[Term],
        handlers: Sequence[Handler] = (),
        priors: Mapping[Any, float] | None = None,
        steps: int | None = None,
        profile: str = "fast",
        seed: int = 0,
        method: str = "custom",
    ) -> None:
        super().__init__(profile=profile, seed=seed, method=method)
        self.terms, self.handlers, self.priors = terms, handlers, priors
        if not any(term.late for term in terms):
            self.profile = replace(self.profile, late_epochs=0)
        if steps is not None:
            self.profile = self.profile.with_steps(as_count("steps", steps, least=1))

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            "schedule": vars(self.profile),
            "terms": [repr(term) for term in self.terms],
            "handlers": [repr(handler) for handler in self.handlers],
            "priors": self.priors,
        }

    def check(self, network: nn.Module) -> None:
        known_areas(self.priors, getattr(network, "card", None))

    def prepare(self, network: nn.Module, scan: Scan) -> tuple[Tensor, dict[str, Any]]:
        parameters = free_norms(network.get_submodule("segmenter" if scan.card else ""), scan.slices.device)
        tagged, given = any(term.tagged for term in self.terms), given_tags(scan)
        masks = None
        if scan.card is None or (tagged and len(given) < len(scan.card.structures)):
            masks = hard_masks(predict(network, scan.slices, tuned=self.profile.tuned))
        prior, described = prior_ratios(known_areas(self.priors, scan.card), scan, masks)
        present = prior.new_ones(len(scan.slices), len(prior), dtype=torch.bool)
        entries: dict[str, Any] = {"priors": described}
        if tagged:
            present = present if masks is None else estimate_tags(masks, prior)
            for k, tags in given.items():
                present[:, k] = tags
            entries["tags"] = describe_tags(present, scan)
        return scan.slices, entries | adapt(
            network,
            parameters,
            scan.slices,
            Targets(prior, present),
            terms=self.terms,
            handlers=self.handlers,
            profile=self.profile,
            seed=self.seed,
        )
