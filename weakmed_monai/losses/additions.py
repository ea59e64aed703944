"""Our additions to WeakMed. M2B sends gradient to one pixel of each row and column; these terms are dense."""

import torch
from torch import Tensor

from .batch import Batch
from .m2b import mask_to_box
from .overlap import softplus


def background_loss(logits: Tensor, filled: Tensor, known: Tensor) -> Tensor:
    """BCE outside the boxes, divided by the boxes' area, so that a spill costs as much round a small target."""
    spill = (softplus(logits) * (known & ~filled)).sum((0, 2, 3))
    area = (filled & known).sum((0, 2, 3))
    return (spill / area.clamp(min=0.02 * filled[:, 0].numel())).mean()


@torch.no_grad()
def teacher_masks(logits: Tensor, batch: Batch, filled: Tensor) -> Tensor:
    """Turn the teacher's logits into masks that lie in the boxes and reach all their sides."""
    return filled & (logits.sigmoid() > 0.5 * mask_to_box(logits, batch.boxes, batch.known).sigmoid())
