"""Medical image segmentation trained from bounding boxes.

from weakmed_monai import Predictor
mask = Predictor.load("runs/lits").predict("scan.nii.gz")
mask.save("masks")
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {"Predictor": "inference.predictor", "Options": "inference.options", "WeakMedError": "errors"}


def __getattr__(name: str) -> Any:
    """Torch takes seconds to load, so it is imported only once it is asked for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
