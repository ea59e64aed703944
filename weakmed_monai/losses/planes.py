"""Mask-to-Box for 3D boxes: the object must cross every plane through its box, along all three axes."""

import torch
from torch import Tensor
from torch.nn import functional

from .batch import Batch
from .m2b import CERTAIN, box_peaks, fill_boxes, mask_to_box

BINS = 32
COMMON = 0.5
"""A value is wholly like the object if its excess is this share of the highest."""


def over_planes(logits: Tensor, batch: Batch, known: Tensor) -> Tensor:
    """Inside a 3D box, a pixel becomes the smallest of the maxima of its three planes within that box.

    The plane of a slice is the box's section. The other two run through the crops of one stack, so their maxima are
    those of the rows and columns of the stack's maximum projection. Where a stack does not span a box, only the section
    counts. M2B leaves the result as it is, so it can stand in for the logits in any box loss.
    """
    if not batch.sections.shape[1]:
        return logits
    inside = fill_boxes(batch.sections, logits.shape)
    hopeful = logits.masked_fill(~known, CERTAIN)
    leader = (batch.stacks[:, None] == batch.stacks).int().argmax(1)
    projections = torch.full_like(logits, -CERTAIN).scatter_reduce(
        0, leader.view(-1, 1, 1, 1).expand_as(logits), hopeful.masked_fill(~inside, -CERTAIN), "amax"
    )
    across = mask_to_box(projections[leader], batch.spanned)
    across = across.masked_fill(~fill_boxes(batch.spanned, logits.shape), CERTAIN)
    return torch.where(inside, torch.minimum(across, box_peaks(hopeful, batch.sections)), logits)


@torch.no_grad()
def likeness(batch: Batch) -> Tensor:
    """From 0 to 1 in each 3D box: how far a pixel's value is among those that the box holds more of than its surround.

    Most of such a box is not the object, and a network that knows where it is would fill the box's middle in every
    scan. A histogram knows no place. Outside these boxes the result is 1.
    """
    inside = fill_boxes(batch.sections, batch.known.shape)
    values = functional.avg_pool2d(batch.image[:, 1:2], 3, 1, 1)
    bins = (values * (BINS - 1)).round().long().expand_as(inside).flatten(2)
    together = (batch.stacks[:, None] == batch.stacks).float()

    def histogram(pixels: Tensor) -> Tensor:
        counts = values.new_zeros(*inside.shape[:2], BINS).scatter_add_(2, bins, pixels.flatten(2).float())
        counts = functional.avg_pool1d(torch.tensordot(together, counts, 1), 3, 1, 1)
        return counts / counts.sum(2, keepdim=True).clamp(min=1)

    excess = (histogram(inside) - histogram(~inside)).clamp(min=0)
    weights = (excess / (COMMON * excess.amax(2, keepdim=True)).clamp(min=1e-9)).clamp(max=1)
    return torch.where(inside, weights.gather(2, bins).view_as(inside), 1)
