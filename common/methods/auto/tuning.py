"""Every number that `auto` was tuned by."""

from dataclasses import dataclass

from ...settings import as_number


@dataclass
class Tuning:
    settled: float = 0.88  # the quality at which a class's source mask is final
    gain: float = 0.01  # of quality, that a change of the scan must bring to be kept for the next stage
    temperature: float = 0.05  # a candidate whose quality is higher by this weighs e times more
    voices: float = 4  # times the source's mask counts, or once for each of its folds and flips if that is more
    credible: float = 0.25  # quality times the candidates' support, below which a mask may be invented
    same: float = 0.3  # the overlap from which two masks outline the same thing
    turn: float = 2.0  # the log odds in its favour at which a scan is turned around
    familiarity: float = 4.0  # the weight in those of BatchNorm's statistics, beside that of the quality
    fields: float = 3  # places that are tried for a crop
    piece: float = 0.3  # of the best piece's support, below which a piece of a class goes
    sure: float = 0.95  # of the peak probability, at which a piece of a class of unknown shape stays all the same
    appearance: float = 0.4  # the weight of the scan's intensities in a voxel's log odds
    shape: float = 0.4  # and that of the labelled shapes
    trust: float = 0.8  # times its quality is a mask's share in its own tags; the labelled sizes have the rest
    widen: float = 1.0  # log odds: the judge chooses between a mask, and one that is this much wider

    def __post_init__(self) -> None:
        vars(self).update({name: as_number(name, value) for name, value in vars(self).items()})
        as_number("temperature", self.temperature, least=0.02)
