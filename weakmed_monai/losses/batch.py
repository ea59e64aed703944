"""What a training step reads."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batch(NamedTuple):
    """Crops with their labels, all in the boxes' frame, and the random draws of one step. Shapes never change."""

    image: Tensor
    """`(B, 3, H, W)`, from 0 to 1."""
    boxes: Tensor
    """`(B, N, 5)`, padded."""
    known: Tensor
    """`(B, C, H, W)` bool: the pixels on which each class is supervised."""
    dense: Tensor
    """`(B, C, H, W)` bool masks for the full-mask recipe, otherwise empty."""
    warps: Tensor
    """`(V, B, 2, 2, 3)`: for each view, the affine from the view to the crop and its inverse, on -1..1 axes."""
    colours: Tensor
    """`(V, B, 2, 3)`: for each view, a gain and an offset for each channel."""
    progress: Tensor
    """The share of training that is done: a tensor, because a CUDA graph would freeze a Python number."""

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(part.to(device, non_blocking=True) for part in self))


def ramp(progress: Tensor, start: float, stop: float) -> Tensor:
    """0 until `start`, 1 from `stop`, and a straight line between."""
    return ((progress - start) / (stop - start)).clamp(0, 1)
