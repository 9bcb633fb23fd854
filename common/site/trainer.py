"""Adapt a model to a site in rounds, for as long as the scans that were kept back gain."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import NamedTuple

import torch
from monai.data import Dataset

from ..data.io import fingerprint
from ..data.labels import mean_dice
from ..engine.kernels import quicken
from ..errors import InputError, out_of_memory
from ..failures import explain
from ..files import digest
from ..methods.no_adap import SourceInferer
from ..models.segmenter import Segmenter
from ..ranks import gather, rank
from ..reporting.site_report import Row, SiteReport
from ..settings import as_count, as_device, as_flag, as_number
from ..version import __version__, code_sha256
from ..workflows.viewer import under_label
from .course import PLACES, Course, Drawn, Notes, draw
from .learning import Schedule, learn
from .output import Output
from .scans import SiteScan, keep_back, site_scans
from .subjects import name_of, with_studies
from .work import FIRST_STAGE, Work

GAIN = 0.005  # that a round must bring on the scans that were kept back
LABELLED_GAIN = 0.0  # and the first to see true labels, whose worth `quality` may miss


class Student(NamedTuple):
    model: Segmenter
    shares: dict[SiteScan, float]
    verdicts: dict[SiteScan, Notes]


class SiteTrainer:
    """Under `torchrun`, the ranks share the scans to segment and to judge, and the first takes the optimizer's steps.

    Args:
        dataset, more: their subjects together are the site's. MONAI Label splits its labels between the two.
        inferer: it judges a model, which must have all its gain in its weights.
        max_epochs: of each round; by default 8 on a CPU and 40 on a GPU, or enough to draw each scan twice.
        epoch_length: steps for each fold.
        check: whether to keep scans back, and to return the source unless they gain.
    """

    def __init__(
        self,
        *,
        network: Segmenter,
        dataset: Dataset,
        more: Dataset | None = None,
        course: Course,
        inferer: SourceInferer,
        output_dir: str | None,
        rounds: int = 1,
        max_epochs: int | None = None,
        epoch_length: int = 50,
        learning_rate: float,
        check: bool = True,
        allow_empty_labels: bool = False,
        overwrite: bool = False,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.source, self.course, self.inferer, self.device = network, course, inferer, as_device(device)
        self.subjects, self.preprocessing = [*dataset.data, *(more.data if more else ())], dataset.transform
        self.output_dir, self.overwrite = output_dir, overwrite
        self.check, self.allow_empty = as_flag("check", check), as_flag("allow_empty_labels", allow_empty_labels)
        self.rounds, self.seed = as_count("rounds", rounds, least=1), as_count("seed", seed)
        self.epochs = None if max_epochs is None else as_count("epochs", max_epochs, least=1)
        self.steps = as_count("epoch_length", epoch_length, least=1) * len(network.members())
        self.rate = as_number("learning_rate", learning_rate, least=1e-9, most=1)

    def run(self) -> None:
        source, self.output = self.source, Output.checked(self.output_dir, self.overwrite, self.source)
        self.inferer.check(source.to(self.device))
        subjects = with_studies(self.subjects) if under_label() else self.subjects
        scans = site_scans(subjects, self.preprocessing, source.card, allow_empty_labels=self.allow_empty)
        epochs = self.epochs or max(8 if self.device.type == "cpu" else 40, math.ceil(2 * len(scans) / PLACES))
        self.schedule = Schedule(epochs, self.steps, self.rate)
        settings = vars(self.schedule) | self.course.settings | {"seed": self.seed}
        data = [[s.key, s.labelled and fingerprint(s.subject["label"]), s.subject.get("tags")] for s in scans]
        identity = digest(settings, self.rounds, self.check, data, source.sha256, code_sha256())
        self.work = Work(self.output.folder, identity, overwrite=self.output.overwrite)

        model, report = self._adapt(scans)
        record = {"adapted_from": source.sha256, "version": __version__} | report.figures | settings
        record |= {"earlier": earlier} if (earlier := source.card.training.get(self.course.name)) else {}
        model.card = replace(source.card, training=source.card.training | {self.course.name: record})
        if not rank():
            self.output.write(model, report)
            self.work.remove()

    def _adapt(self, scans: list[SiteScan]) -> tuple[Segmenter, SiteReport]:
        labelled_first = sorted(scans, key=lambda scan: not scan.labelled)  # so that a wrong label shows at once
        before = self.work.each(FIRST_STAGE, labelled_first, self._first_look)
        if not (usable := [scan for scan in scans if "error" not in before[scan]]):
            raise InputError(f"no scan could be used. {before[scans[0]]['error']}" if scans else "there is no scan.")
        kept = keep_back(usable, self.seed) if self.check else []
        taught = [scan for scan in usable if scan not in kept]
        before |= self._judge("judging the source", self.source, kept)

        best, scores = Student(self.source, {}, before), [_score([before[scan] for scan in kept])]
        for n in range(1, self.rounds + 1):
            if not (result := self._round(n, best.model, taught)):
                break
            latest = Student(*result, self._judge(f"round {n}, judging", result[0], kept))
            scores.append(_score(list(latest.verdicts.values())))
            brings_labels = n == 1 and any(scan.labelled for scan in taught)
            if self.check and scores[-1] < scores[-2] + (LABELLED_GAIN if brings_labels else GAIN):
                break
            best = latest
        if adapted := best.model is not self.source:
            shown = returned = best.verdicts | self.work.each("ranking", taught, partial(self._glance, best.model))
        else:
            shown, returned = latest.verdicts if scores[1:] else {}, before
        gather([])  # so that no rank still needs the files of the run
        rows = [_row(s, before[s], shown.get(s, {}), returned.get(s, {}), s in kept, best.shares.get(s)) for s in scans]
        return best.model, SiteReport(self.course.name, rows, scores, adapted)

    def _first_look(self, scan: SiteScan) -> Notes:
        """An unlabelled scan that cannot be used is left out. A label is too precious for that."""
        try:
            return self._glance(self.source, scan)
        except Exception as error:
            if scan.labelled or out_of_memory(error):
                raise
            return {"error": explain(error, self.output.folder, name_of(scan.subject))}

    def _judge(self, stage: str, model: Segmenter, scans: Sequence[SiteScan]) -> dict[SiteScan, Notes]:
        return self.work.each(stage, scans, partial(self._verdict, self.inferer, model))

    def _glance(self, model: Segmenter, scan: SiteScan) -> Notes:
        """For the scores that are only shown and ranked by."""
        return self._verdict(self.inferer.in_one_pass(), model, scan)

    def _verdict(self, inferer: SourceInferer, model: Segmenter, scan: SiteScan) -> Notes:
        image, label = scan.read()
        found = inferer.infer(image[None].to(self.device), model)
        if label is None:
            return {"quality": found.report.verdict.quality}
        truth = label[0].movedim(found.placement.across, 0).numpy()
        return {"quality": found.report.verdict.quality, "dice": mean_dice(found.prediction.masks, truth, model.card)}

    def _round(self, n: int, model: Segmenter, scans: list[SiteScan]) -> tuple[Segmenter, dict[SiteScan, float]] | None:
        """A copy of the model that has learnt from the scans, and their shares in that; None if none was of use."""
        stage, course, work = f"round {n}, segmenting", self.course, self.work

        def prepare(scan: SiteScan) -> Notes:
            lesson = course.prepare(model, scan.read(), n)
            work.store(stage, scan, lesson.material)
            return lesson.notes

        trust = course.trust(list(work.each(stage, scans, prepare).values()))
        if not (shares := course.shares(scans, trust)).any():
            return None
        student = copy.deepcopy(model)
        network = quicken(student.segmenter)

        def losses() -> Iterator[torch.Tensor]:
            chosen = draw(shares)
            read = {m: Drawn(scans[m].read(), work.fetch(stage, scans[m]), trust[m]) for m in set(chosen)}
            return course.losses(student, [read[m] for m in chosen])

        for turn in (not rank(), rank()):  # the others then only read what the first has learnt
            if turn:
                with torch.random.fork_rng(devices=[]):
                    learn(network, losses, self.schedule, 1000 * self.seed + n, work.path(stage, "student.ckpt"))
            gather([])
        return student, dict(zip(scans, (shares / shares.sum()).tolist(), strict=True))


def _score(verdicts: Sequence[Notes]) -> float:
    return fmean([verdict["dice" if "dice" in verdict else "quality"] for verdict in verdicts] or [0])


def _row(scan: SiteScan, before: Notes, tried: Notes, returned: Notes, kept: bool, share: float | None) -> Row:
    return Row(
        subject=name_of(scan.subject),
        labelled=scan.labelled,
        kept_back=kept,
        share=share,
        source_quality=before.get("quality"),
        adapted_quality=tried.get("quality"),
        source_dice=before.get("dice"),
        adapted_dice=tried.get("dice"),
        quality=returned.get("quality"),
        error=before.get("error", ""),
    )
