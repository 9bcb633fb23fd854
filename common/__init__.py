"""Adapt a medical segmentation model to one unlabelled scan. These are the names that the bundles' configs use."""

from .adaptation.candidates import Candidate
from .adaptation.handlers import LearningRateSchedule, MomentEstimator, StepProgress, Trace
from .adaptation.refine import Refinement
from .catalog import make_inferer
from .data.cohort import CohortDataset, list_subjects
from .data.options import AttachOptionsd
from .data.transforms import LoadScand, TakeReportd, ToMaskd, ToModelGridd, to_network_grid
from .errors import InputError
from .evaluator import CohortEvaluator
from .inferers import AdaptationInferer, AutoInferer, CloneInferer, SourceInferer
from .launcher import launch
from .losses import MomentPenalty, RatioKL, Targets, Term, WeightedEntropy
from .model.file import Model, load_model, load_network
from .model.third_party import ThirdParty
from .reporting.writer import ResultWriter
from .version import __version__

__all__ = [
    "AdaptationInferer",
    "AttachOptionsd",
    "AutoInferer",
    "Candidate",
    "CloneInferer",
    "CohortDataset",
    "CohortEvaluator",
    "InputError",
    "LearningRateSchedule",
    "LoadScand",
    "Model",
    "MomentEstimator",
    "MomentPenalty",
    "RatioKL",
    "Refinement",
    "ResultWriter",
    "SourceInferer",
    "StepProgress",
    "TakeReportd",
    "Targets",
    "Term",
    "ThirdParty",
    "ToMaskd",
    "ToModelGridd",
    "Trace",
    "WeightedEntropy",
    "__version__",
    "launch",
    "list_subjects",
    "load_model",
    "load_network",
    "make_inferer",
    "to_network_grid",
]
