"""Shifted views of a map."""

from collections.abc import Sequence
from itertools import product

from torch import Tensor
from torch.nn import functional


def neighbours(maps: Tensor, dilations: Sequence[int], padding: str = "replicate") -> list[Tensor]:
    """For each dilation, eight views of `(B, C, H, W)` maps that hold each pixel's neighbour in one direction."""
    height, width = maps.shape[2:]
    reach = max(dilations)
    padded = functional.pad(maps, [reach] * 4, mode=padding)
    return [
        padded.narrow(2, reach + down * dilation, height).narrow(3, reach + across * dilation, width)
        for dilation, down, across in product(dilations, (-1, 0, 1), (-1, 0, 1))
        if down or across
    ]
