"""What a training step reads."""

from typing import NamedTuple

import torch
from torch import Tensor

UNLABELLED = -1


class Batch(NamedTuple):
    """Crops with their labels, all in the boxes' frame, and the random draws of one step. Shapes never change."""

    image: Tensor
    """`(B, 3, H, W)`, from 0 to 1."""
    boxes: Tensor
    """`(B, N, 5)`, padded. The objects reach all their sides."""
    known: Tensor
    """`(B, C, H, W)` bool: the pixels on which each class is supervised."""
    dense: Tensor
    """`(B, C, H, W)` int8, from masks, marks and guesses in 3D boxes: 1, 0 or `UNLABELLED`. Empty without any."""
    middles: Tensor
    """`(B, C, H, W)` bool: what the teacher's masks must hold of targets that fill their slices. Empty without any."""
    bounds: Tensor
    """`(B, K, 5)`: an object may also lie in these, beyond `boxes`. K is 0 if all boxes are tight."""
    sections: Tensor
    """`(B, M, 5)`: the sections of 3D boxes. M is 0 without any."""
    spanned: Tensor
    """`(B, M, 5)`: the `boxes` that stand for those 3D boxes which the crop's stack spans."""
    stacks: Tensor
    """`(B,)`: crops with the same number are one window on several slices of a volume."""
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
