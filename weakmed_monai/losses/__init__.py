"""Losses. They see tensors only."""

from .m2b import fill_boxes, mask_to_box
from .weakmed import WeakMedLoss

__all__ = ["WeakMedLoss", "fill_boxes", "mask_to_box"]
