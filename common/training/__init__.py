"""Train a model from a folder of images and labels. These are the names that the `train.yaml` files use."""

from .batches import WindowBatches
from .denoiser import DenoisingInferer, DenoisingLoss, SpoiltMasks, add_denoiser
from .finetune import BlendWithSource, CloneSlicesd, LocalGlobalInferer, LocalGlobalLoss, add_finetuned, finetuning_rate
from .handlers import RateSchedule, TrainingProgress, Validation
from .losses import LabelLoss
from .plan import plan_model
from .profiles import training_profile
from .recipe import TunedInferer, count_epochs, make_optimizer, place, steps_for_each_fold, validation_dice
from .split import split_subjects
from .vae import ReconstructionInferer, VAELoss, add_vae
from .writer import ModelWriter, check_output

__all__ = [
    "BlendWithSource",
    "CloneSlicesd",
    "DenoisingInferer",
    "DenoisingLoss",
    "LabelLoss",
    "LocalGlobalInferer",
    "LocalGlobalLoss",
    "ModelWriter",
    "RateSchedule",
    "ReconstructionInferer",
    "SpoiltMasks",
    "TrainingProgress",
    "TunedInferer",
    "VAELoss",
    "Validation",
    "WindowBatches",
    "add_denoiser",
    "add_finetuned",
    "add_vae",
    "check_output",
    "count_epochs",
    "finetuning_rate",
    "make_optimizer",
    "place",
    "plan_model",
    "split_subjects",
    "steps_for_each_fold",
    "training_profile",
    "validation_dice",
]
