"""Train a model from a folder of images and labels. These are the names that the `train.yaml` files use."""

from ..precision import TunedInferer
from .batches import SliceBatches
from .handlers import ModelWriter, OneCycle, TrainingProgress, Validation, check_output
from .plan import plan_model
from .recipe import count_epochs, make_loss, make_optimizer, place, validation_dice
from .split import split_subjects

__all__ = [
    "ModelWriter",
    "OneCycle",
    "SliceBatches",
    "TrainingProgress",
    "TunedInferer",
    "Validation",
    "check_output",
    "count_epochs",
    "make_loss",
    "make_optimizer",
    "place",
    "plan_model",
    "split_subjects",
    "validation_dice",
]
