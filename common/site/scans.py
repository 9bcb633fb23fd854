"""The scans of one run, which are read whenever they are needed, so that memory does not grow with their number."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.io import fingerprint
from ..data.subjects import Subject
from ..engine.scan import origin_entry
from ..errors import InputError
from ..files import digest
from ..models.segmenter import ModelCard
from ..training.examples import empty_label, labelled_frames
from ..workflows.transforms import own_label

KEPT_SHARE, MOST_KEPT = 0.2, 20  # of the scans, that are kept back to judge by
ENOUGH_LABELS = 8  # with fewer, each is worth more as a lesson than as a test


class Example(NamedTuple):
    """A (C, ...) volume on the model's grid and, if it has one, its (1, ...) label of indices."""

    image: Tensor
    label: Tensor | None


@dataclass(frozen=True, eq=False)
class SiteScan:
    """One volume: a scan, or a frame of it.

    Attributes:
        key: stands for the scan's content. It is the same for all its frames, and tells nothing of the patient.
    """

    number: int
    subject: Subject
    key: str
    preprocessing: Callable
    card: ModelCard

    @property
    def labelled(self) -> bool:
        return "label" in self.subject

    def read(self) -> Example:
        """Of an unlabelled scan's frames, it is always the same one."""
        if "error" in self.subject:
            raise InputError(self.subject["error"])
        frames = self.preprocessing(self.subject)
        data = frames[int(self.key, 16) % len(frames)] if isinstance(frames, list) else frames
        if not self.labelled:
            return Example(data["image"], None)
        classes = torch.from_numpy(own_label(data, data["image"], self.card).astype(np.int16))
        return Example(data["image"], origin_entry(data["image"])["origin"].placement.labels_to_grid(classes[None]))


def site_scans(
    subjects: Sequence[Subject], preprocessing: Callable, card: ModelCard, *, allow_empty_labels: bool
) -> list[SiteScan]:
    scans: list[SiteScan] = []
    for subject in subjects:
        frames, key = [subject], digest(subject["image"])
        if "label" in subject:
            frames, filled = labelled_frames(subject, subject.get("ignore", card.ignore))
            if not (filled or allow_empty_labels):
                raise empty_label(subject)
        with suppress(InputError, OSError):  # reading it says why
            key = key if "error" in subject else fingerprint(subject["image"])
        scans += [SiteScan(len(scans) + n, frame, key, preprocessing, card) for n, frame in enumerate(frames)]
    return scans


def keep_back(scans: Sequence[SiteScan], seed: int) -> list[SiteScan]:
    """Those to judge by: labelled ones if there are enough, or nothing else.

    The choice goes by content, so a scan that was kept back once mostly is again when the site has grown.
    """
    labelled = {scan.key for scan in scans if scan.labelled}
    others = {scan.key for scan in scans} - labelled
    if len(labelled) + len(others) < 2:
        raise InputError("a site needs two scans or more, so that one can be kept back. For one, run inference.yaml.")
    pool = labelled if len(labelled) >= ENOUGH_LABELS or not others else others
    count = min(max(round(KEPT_SHARE * len(pool)), 1), MOST_KEPT)
    chosen = sorted(pool, key=lambda key: digest(seed, key))[:count]
    return [scan for scan in scans if scan.key in chosen]
