"""Adapt a model to a whole site. These are the names that the `train.yaml` of `auto` and of `adami` use."""

from .adami import AdaMI, AdaMIInferer
from .self_training import SelfTraining
from .subjects import site_subjects
from .trainer import SiteTrainer

__all__ = ["AdaMI", "AdaMIInferer", "SelfTraining", "SiteTrainer", "site_subjects"]
