"""Say why a mask is doubted, and where, in a radiographer's words."""

import numpy as np

from ..data.classes import Structure
from ..data.voxel_set import VoxelSet
from ..engine.scan import Scan
from .calibration import contributions
from .evidence import Evidence, size_deviations
from .second_look import Sighting

SOUND = Evidence(agreement=0.92, edges=1.3, size=1.0, shape=0.8)  # about what a right mask measures


def reasons(evidence: Evidence, mask: VoxelSet, known: Structure, scan: Scan, calibration: str) -> list[str]:
    """What costs the mask most of its quality, the worst first."""
    deviations = size_deviations(mask, known, scan)
    size = "has unusual proportions"
    if deviations is not None and abs(deviations[0]) >= np.abs(deviations).max() / 2:
        size = f"is much {'larger' if deviations[0] > 0 else 'smaller'} than usual"
    texts = [
        "lies in an unusual place beside the other structures",
        "moves when the scan is turned a little",
        "does not follow a visible edge",
        size,
        "has an unusual shape",
    ]
    sound = Evidence(**{key: None if value is None else vars(SOUND)[key] for key, value in vars(evidence).items()})  # type: ignore[arg-type]
    costs = (contributions(sound, calibration) - contributions(evidence, calibration))[1:]
    return [texts[n] for n in np.argsort(-costs) if costs[n] >= costs.max() / 2] or texts[1:2]


def worst_slices(mask: VoxelSet, sighting: Sighting, scan: Scan) -> list[int]:
    """The first and last of the run of the file's slices on which the second look differs most."""
    both, total = sighting.compare(mask)
    looked = np.flatnonzero(sum(weights for weights, _ in sighting.coverage))
    differs = np.interp(np.arange(len(total)), looked, (total - both)[looked])
    high = differs >= differs.max() / 2 if differs.any() else mask.sections[0] > 0
    runs = np.cumsum(~high)
    run = high & (runs == runs[(differs + high).argmax()])
    slices = np.flatnonzero(scan.placement.slices_to_file(run))
    return slices[[0, -1]].tolist() if len(slices) else []
