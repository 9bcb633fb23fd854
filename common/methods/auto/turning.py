"""Notice a header that gives LPS coordinates as RAS, which turns the slices by 180°."""

import math

import numpy as np
from scipy.special import logit

from ...engine.norms import statistics_gap
from ...engine.runner import Runner
from ...quality.judge import CLASS_DOUBTFUL
from ..layouts import Layout
from ..results import Case
from .candidates import Candidate
from .search import Search
from .tuning import Tuning

TURNED = Layout(rows=True, columns=True)
WAS_TURNED = "The header's orientation seems to be wrong: the anatomy fits only when turned by 180°, so it was."
MAY_BE_TURNED = "The anatomy fits somewhat better when turned by 180°. It was not: check the header's orientation."


def check_header(case: Case, tuning: Tuning, *, tuned: bool) -> tuple[Layout, list[str]]:
    """Upside down, another organ can pass for the one that is sought. So the network's statistics must agree too."""
    scan, runner = TURNED.apply(case.scan), case.runner
    if (familiarity := math.log(_gap(runner, tuned) / _gap(runner.showing(scan.slices), tuned))) < 0:
        return Layout(), []
    stored, turned = (_first_look(each, tuning, tuned) for each in (case, case.showing(scan)))
    evidence = logit(turned) - logit(stored) + tuning.familiarity * familiarity
    if turned < CLASS_DOUBTFUL or evidence < tuning.turn / 2:
        return Layout(), []
    return (TURNED, [WAS_TURNED]) if evidence >= tuning.turn else (Layout(), [MAY_BE_TURNED])


def _gap(runner: Runner, tuned: bool) -> float:
    (own := runner.single(0, tuned=tuned)).mix_statistics(1)
    return statistics_gap(runner.networks[0], own.networks[0]) + 1e-6


def _first_look(case: Case, tuning: Tuning, tuned: bool) -> float:
    """The score with the model's statistics or the scan's."""
    search = Search(case, case.expected, tuning, tuned)
    return float(np.clip(search.score(search.step(Candidate(), [Candidate(statistics=1)])), 0.02, 0.98))
