"""Each method as a MONAI `Inferer`, the one object that `monai.bundle run`, MONAI Label and plain Python all call."""

from .adaptation import AdaptationInferer
from .auto import AutoInferer
from .clone import CloneInferer
from .source import SourceInferer

__all__ = ["AdaptationInferer", "AutoInferer", "CloneInferer", "SourceInferer"]
