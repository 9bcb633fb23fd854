"""Train a model from a folder of images and labels. These are the names that the `train.yaml` files use."""

from ..precision import TunedInferer
from .batches import SliceBatches
from .finetune import BlendWithSource, CloneSlicesd, LocalGlobalInferer, LocalGlobalLoss, add_finetuned, finetuning_rate
from .handlers import ModelWriter, OneCycle, TrainingProgress, Validation, check_output
from .plan import plan_model
from .recipe import count_epochs, make_loss, make_optimizer, place, validation_dice
from .split import split_subjects
from .vae import ReconstructionInferer, VAELoss, add_vae

__all__ = [
    "BlendWithSource",
    "CloneSlicesd",
    "LocalGlobalInferer",
    "LocalGlobalLoss",
    "ModelWriter",
    "OneCycle",
    "ReconstructionInferer",
    "SliceBatches",
    "TrainingProgress",
    "TunedInferer",
    "VAELoss",
    "Validation",
    "add_finetuned",
    "add_vae",
    "check_output",
    "count_epochs",
    "finetuning_rate",
    "make_loss",
    "make_optimizer",
    "place",
    "plan_model",
    "split_subjects",
    "validation_dice",
]
