"""Cheap guesses at a subject's mask: each is one forward pass, on some version of the scan."""

from dataclasses import dataclass, replace

from torch import Tensor, nn

from ..settings import as_flag, as_number
from .clone import SEARCHES, find_clones, ssim_distance
from .norms import batch_norms
from .patches import make_runner
from .slices import Scan
from .views import gamma, warp


@dataclass
class Candidate:
    """One way to look at a scan.

    Attributes:
        statistics: the subject's share, from 0 to 1, in BatchNorm's statistics.
        zoom: a factor on the scan's size.
        power: of a gamma curve on its intensities.
        clone: segment its clone. Such a candidate is left out when the model has no VAE.
    """

    statistics: float = 0.0
    zoom: float = 1.0
    power: float = 1.0
    clone: bool = False

    def __post_init__(self) -> None:
        self.statistics, self.clone = as_number("statistics", self.statistics, most=1), as_flag("clone", self.clone)
        self.zoom, self.power = (as_number(key, getattr(self, key), least=0.1, most=10) for key in ("zoom", "power"))

    def suits(self, network: nn.Module) -> bool:
        """Whether it can be made, and would differ from the source prediction."""
        if self.clone:
            return getattr(network, "vae", None) is not None
        return self.zoom != 1 or self.power != 1 or bool(self.statistics and batch_norms(network))

    def predict(self, network: nn.Module, scan: Scan, *, tuned: bool) -> Tensor:
        runner = make_runner(network, scan, tuned=tuned)
        slices = scan.slices if self.power == 1 else gamma(scan.slices, self.power)
        slices = slices if self.zoom == 1 else warp(slices, zoom=self.zoom)
        if self.clone:
            search, vae = replace(SEARCHES["fast"], epochs=0, tuned=tuned), runner.network.vae
            slices, _ = find_clones(vae, slices, distance=ssim_distance, search=search, handlers=(), seed=0)
        runner.mix_statistics(slices, self.statistics)
        probs = runner.predict(slices)
        return probs if self.zoom == 1 else warp(probs, zoom=1 / self.zoom)
