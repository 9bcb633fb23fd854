"""Notice a header that gives LPS coordinates as RAS, which turns the slices by 180°."""

import math

import numpy as np
from scipy.special import logit

from ...data.voxel_set import VoxelSet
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
MAY_BE_TURNED = "Turned by 180°, the scan seems to show the anatomy in another place. Check the header's orientation."


def check_header(case: Case, tuning: Tuning, *, tuned: bool) -> tuple[Layout, list[str]]:
    """Upside down, another organ can pass for the one that is sought. So the network's statistics must agree too."""
    scan, runner = TURNED.apply(case.scan), case.runner
    if (familiarity := math.log(_gap(runner, tuned) / _gap(runner.showing(scan.slices), tuned))) < 0:
        return Layout(), []
    (stored, here), (turned, there) = (_first_look(each, tuning, tuned) for each in (case, case.showing(scan)))
    if turned < CLASS_DOUBTFUL:
        return Layout(), []
    if (evidence := logit(turned) - logit(stored) + tuning.familiarity * familiarity) >= tuning.turn:
        return TURNED, [WAS_TURNED]
    overlaps = [TURNED.restore_voxels(mask)[0].overlap(here[k]) for k, mask in there.items() if k in here]
    rival = max(overlaps, default=0) < tuning.same and (familiarity > 0 or evidence > 0)
    return Layout(), [MAY_BE_TURNED] * bool(rival)


def _gap(runner: Runner, tuned: bool) -> float:
    (own := runner.single(0, tuned=tuned).copied()).mix_statistics(1)
    return statistics_gap(runner.networks[0], own.networks[0]) + 1e-6


def _first_look(case: Case, tuning: Tuning, tuned: bool) -> tuple[float, dict[int, VoxelSet]]:
    """The score with the model's statistics or the scan's, and the source's masks without their stray pieces."""
    search = Search(case, case.expected, tuning, tuned)
    masks, best = search.run(Candidate()), search.step(Candidate(), [Candidate(statistics=1)])
    return float(np.clip(search.score(best), 0.02, 0.98)), masks
