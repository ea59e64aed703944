"""What `train.json` calls."""

import torch

from ..engines.recorder import refuse_used_folder
from ..settings import Settings, resolve_settings
from .active import given_values


def training_settings() -> Settings:
    """Validate the config's top-level keys before any work starts, and seed the network that is built next."""
    settings = resolve_settings(given_values(Settings.model_fields), has_gpu=torch.cuda.is_available())
    refuse_used_folder(settings)
    torch.manual_seed(settings.seed)
    return settings
