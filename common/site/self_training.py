"""`auto` teaches, and a student learns its masks, and any true labels, from strongly changed views of the scans."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from ..engine.norms import batch_norms
from ..engine.precision import device_of, forward, plain
from ..methods.no_adap import SourceInferer
from ..models.segmenter import Segmenter
from ..settings import as_count
from ..training.augmentation import other_scanner, other_sequence
from ..training.batches import WindowBatches
from ..training.losses import members_of
from .course import Course, Drawn, Lesson, Notes
from .lessons import lesson_of, trust_among
from .loss import trusted_loss
from .scans import Example, SiteScan

LABEL_WORTH = 0.5  # each true label is drawn this often, for each time that any of all the other scans is


class SelfTraining(Course):
    """`teacher` segments the unlabelled scans with the source, and `later_teacher` with each round's student."""

    name = "site"

    def __init__(self, *, teacher: SourceInferer, later_teacher: SourceInferer, batch_size: int = 8) -> None:
        self.teachers, self.batch_size = (teacher, later_teacher), as_count("batch_size", batch_size, least=2)

    @property
    def settings(self) -> dict[str, Any]:
        return {"teachers": [teacher.settings for teacher in self.teachers], "batch_size": self.batch_size}

    def prepare(self, model: Segmenter, example: Example, round: int) -> Lesson:
        if example.label is not None:
            return Lesson({"classes": len(model.card.structures)}, {"members": members_of(model.card)})
        found = self.teachers[round > 1].infer(example.image[None].to(device_of(model)), model)
        return lesson_of(found, model.card)

    def trust(self, notes: Sequence[Notes]) -> Tensor:
        trust = torch.ones(len(notes), notes[0].get("classes") or len(notes[0]["quality"]))
        if taught := [n for n, each in enumerate(notes) if "quality" in each]:
            trust[taught] = torch.from_numpy(trust_among([notes[n] for n in taught])).float()
        return trust

    def shares(self, scans: Sequence[SiteScan], trust: Tensor) -> Tensor:
        labelled = torch.tensor([scan.labelled for scan in scans])
        taught = trust.mean(1) * ~labelled
        return taught + labelled * max(LABEL_WORTH * float(taught.sum()), 1)

    def losses(self, model: Segmenter, drawn: Sequence[Drawn]) -> Iterator[Tensor]:
        card, windows = model.card, _Windows(drawn, model, self.batch_size)
        members = torch.stack([each.material["members"] for each in drawn]).to(device_of(model))
        trust = torch.stack([each.trust / each.trust.max() for each in drawn]).to(device_of(model))
        for network, batch in zip(itertools.cycle(model.members()), windows):
            for layer in batch_norms(network):  # two 3D windows would give poor statistics
                layer.train(windows.across is None)
            flips = [2 + axis for axis in card.tiling.mirrors if torch.rand(()) < 0.5]  # as it will be used
            logits = plain(forward(network, batch["image"].flip(flips), tuned=True))
            chosen, windows.chosen = windows.chosen, []
            labels = batch["label"].flip(flips)
            yield trusted_loss(logits, labels, members[chosen], trust[chosen], overlapping=card.overlapping)


def _either(images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """With the site's own contrast alone, a student comes to rely on it, and misses a lesion that is dimmer."""
    return (other_sequence if torch.rand(()) < 0.5 else other_scanner)(images, labels)


class _Windows(WindowBatches):
    """It notes in `chosen` which scan each window is from."""

    def __init__(self, drawn: Sequence[Drawn], model: Segmenter, batch_size: int) -> None:
        items = [{"image": d.example.image, "label": d.material.get("label", d.example.label)} for d in drawn]
        settings: dict[str, Any] = {"augmentation": "robust", "stage": "finetuned", "batch_size": batch_size}
        super().__init__(dataset=items, card=model.card, device=str(device_of(model)), **settings)
        self.count, self.augment, self.chosen = max(self.count, 2), _either, list[int]()

    def _crop(self, subject: int, middle: int) -> tuple[Tensor, Tensor]:
        self.chosen.append(subject)
        return super()._crop(subject, middle)
