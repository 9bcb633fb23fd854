"""What a method is given, and what comes of it."""

import json
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from torch import Tensor

from ..data.placement import Placement
from ..engine.loop import History
from ..engine.runner import Runner
from ..engine.scan import Scan
from ..models.prediction import Prediction
from ..models.priors import Prior
from ..models.segmenter import Segmenter
from ..quality.judge import Finding, Judge, Verdict
from ..quality.second_look import Sighting, look_again


@dataclass(frozen=True)
class Case:
    """One scan, and what the unadapted model makes of it.

    Attributes:
        model: the caller's, which must not change.
        runner: what gave `source`. Its networks are copies.
        priors: for every class, from 1.
    """

    model: Segmenter
    runner: Runner
    source: Prediction
    priors: dict[int, Prior]
    calibration: str = "all"

    @property
    def judge(self) -> Judge:
        return Judge(self.scan, self.priors, self.calibration)

    @cached_property
    def look(self) -> dict[int, Sighting]:
        return look_again(self.runner, self.source)

    @cached_property
    def findings(self) -> dict[int, Finding]:
        return self.judge.findings(self.source.masks, self.look)

    @cached_property
    def verdict(self) -> Verdict:
        return self.judge.verdict(self.source.masks, self.look, self.findings)

    @property
    def scan(self) -> Scan:
        return self.runner.scan

    @property
    def expected(self) -> list[int]:
        """The classes that the source found, or missed."""
        return [k for k in self.priors if self.verdict.classes[self.name(k)].quality is not None]

    def quality(self, k: int) -> float:
        """Of the source's mask."""
        return self.verdict.classes[self.name(k)].quality or 0.0

    def showing(self, scan: Scan) -> "Case":
        """With one pass of the network over another scan."""
        runner = replace(self.runner.first(), scan=scan)
        return replace(self, runner=runner, source=runner.predict())

    def name(self, k: int) -> str:
        return self.priors[k].structure.name


@dataclass(frozen=True)
class AreaPrior:
    area_mm2: float
    source: str


@dataclass(frozen=True)
class Tags:
    """`slices` are inclusive ranges, in the file's own slice order."""

    source: str
    slices: list[list[int]]


@dataclass(frozen=True)
class Details:
    """What some methods add to the report, by class name where they are mappings."""

    priors: dict[str, AreaPrior] | None = None
    tags: dict[str, Tags] | None = None
    adapted: list[str] | None = None
    changes: list[str] | None = None


@dataclass(frozen=True)
class Outcome:
    """What a method made of a case.

    Attributes:
        runner: what gave `prediction`, from the scan or from its clone.
        look: the judge's second look at it, if the method has taken one.
    """

    prediction: Prediction
    runner: Runner
    history: History = field(default_factory=History)
    details: Details = field(default_factory=Details)
    look: dict[int, Sighting] | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Report:
    """`conditions` is what it takes to repeat the run."""

    method: str
    seconds: float
    verdict: Verdict
    warnings: list[str]
    history: History
    details: Details
    conditions: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """As the manual describes it, and as it reads back from JSON."""
        entries = {"method": self.method, "seconds": self.seconds, "steps": self.history.steps} | asdict(self.verdict)
        entries |= {"warnings": self.warnings + self.verdict.warnings} | self.conditions
        entries |= {key: value for key, value in asdict(self.details).items() if value is not None}
        entries |= {"trace": {"losses": self.history.losses} | self.history.moments} if self.history.losses else {}
        return json.loads(json.dumps(entries), parse_constant=lambda _: None)


@dataclass(frozen=True)
class Result:
    """All that an inferer finds, on the model's grid.

    Attributes:
        clone: the (C, ...) volume that was segmented in the scan's place, if one was.
    """

    prediction: Prediction
    source: Prediction
    placement: Placement
    report: Report
    clone: Tensor | None
