"""Every number that `auto` was tuned by."""

from dataclasses import dataclass

from ...settings import as_number


@dataclass
class Tuning:
    settled: float = 0.88  # the quality at which a class's source mask is final
    gain: float = 0.01  # of quality, that a change of the scan must bring to be kept for the next stage
    temperature: float = 0.05  # a candidate whose quality is higher by this weighs e times more
    credible: float = 0.25  # a mask of lower quality may be invented, and never replaces the source's
    same: float = 0.3  # the overlap from which two masks outline the same thing
    turn: float = 1.5  # times better the odds of its quality must be, for a scan to be turned around
    fields: float = 3  # places that are tried for a crop
    piece: float = 0.3  # of the best piece's support, below which a piece of a class goes
    sure: float = 0.95  # of the peak probability, at which a piece of a class of unknown shape stays all the same
    appearance: float = 0.4  # the weight of the scan's intensities in a voxel's log odds
    shape: float = 0.4  # and that of the labelled shapes
    widen: float = 1.0  # log odds: the judge chooses between a mask, and one that is this much wider

    def __post_init__(self) -> None:
        vars(self).update({name: as_number(name, value) for name, value in vars(self).items()})
        as_number("temperature", self.temperature, least=0.02)
