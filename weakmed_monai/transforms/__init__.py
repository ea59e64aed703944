"""From a volume or picture to slices with boxes, and back."""

from .dictionary import LoadSlicesd, MasksToBoxesd, RandSlicesd

__all__ = ["LoadSlicesd", "MasksToBoxesd", "RandSlicesd"]
