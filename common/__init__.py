"""Adapt a medical segmentation model to unlabelled scans. These are the names that the bundles' configs use."""

from .catalog import make_inferer
from .engine.handlers import LearningRateSchedule, MomentEstimator, StepProgress, Trace
from .errors import InputError
from .losses import MomentPenalty, RatioKL, Targets, Term, WeightedEntropy
from .methods.auto.inferer import AutoInferer
from .methods.auto.tuning import Tuning
from .methods.latent_clone import CloneInferer
from .methods.no_adap import SourceInferer
from .methods.shape_moments import AdaptationInferer
from .methods.ttdae import DenoiserInferer
from .models.loading import load_model, load_network
from .models.own.model import Model
from .models.segmenter import Segmenter
from .models.third_party import ThirdParty
from .reporting.writer import ResultWriter
from .version import __version__
from .workflows.cohort import CohortDataset, list_subjects
from .workflows.evaluator import CohortEvaluator
from .workflows.frames import SplitFramesd
from .workflows.launcher import launch
from .workflows.options import AttachOptionsd
from .workflows.transforms import LoadScand, ToMaskd, ToModelGridd

__all__ = [
    "AdaptationInferer",
    "AttachOptionsd",
    "AutoInferer",
    "CloneInferer",
    "CohortDataset",
    "CohortEvaluator",
    "DenoiserInferer",
    "InputError",
    "LearningRateSchedule",
    "LoadScand",
    "Model",
    "MomentEstimator",
    "MomentPenalty",
    "RatioKL",
    "ResultWriter",
    "Segmenter",
    "SourceInferer",
    "SplitFramesd",
    "StepProgress",
    "Targets",
    "Term",
    "ThirdParty",
    "ToMaskd",
    "ToModelGridd",
    "Trace",
    "Tuning",
    "WeightedEntropy",
    "__version__",
    "launch",
    "list_subjects",
    "load_model",
    "load_network",
    "make_inferer",
]
