"""Training and evaluation, on MONAI's Ignite engines."""

from .optimisers import make_optimiser
from .trainer import BoxTrainer

__all__ = ["BoxTrainer", "make_optimiser"]
