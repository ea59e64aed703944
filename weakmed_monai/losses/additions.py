"""Our additions to WeakMed. M2B sends gradient to one pixel of each row and column; these terms are dense."""

import torch
from torch import Tensor

from .batch import Batch
from .m2b import mask_to_box
from .neighbours import neighbours
from .overlap import softplus

EDGE_SHARPNESS = 0.1
"""A neighbour loses a factor of e in weight for this share of the local contrast."""
LOWEST_PEAK = 0.3
"""A row or column in which smoothing leaves less than half of this is not lifted back to its box's side."""


def background_loss(logits: Tensor, filled: Tensor, known: Tensor) -> Tensor:
    """BCE outside the boxes, divided by the boxes' area, so that a spill costs as much round a small target."""
    spill = (softplus(logits) * (known & ~filled)).sum((0, 2, 3))
    area = (filled & known).sum((0, 2, 3))
    return (spill / area.clamp(min=0.02 * filled[:, 0].numel())).mean()


@torch.no_grad()
def teacher_masks(logits: Tensor, batch: Batch, filled: Tensor, edge_rounds: int) -> Tensor:
    """Turn the teacher's logits into masks that lie in the boxes, follow the image's edges and reach all sides.

    A probability is divided by its own M2B value, which lifts the best pixel of each row and column of a box to 1.
    """
    shares = logits.sigmoid() / mask_to_box(logits, batch.boxes, batch.known).sigmoid().clamp(min=1e-12)
    shares = shares.clamp(max=1) * filled
    if edge_rounds:
        shares = smooth_within_edges(shares, batch.image, edge_rounds)
        shares = shares / mask_to_box(shares, batch.boxes, batch.known).clamp(LOWEST_PEAK, 1)
    return filled & (shares > 0.5)


def smooth_within_edges(maps: Tensor, image: Tensor, rounds: int) -> Tensor:
    """Replace each pixel, again and again, by the mean of the neighbours that look like it in the image.

    Likeness is relative to the local contrast, so a faint edge holds as well as a strong one. This is pixel-adaptive
    mask refinement (Araslanov and Roth, 2020).
    """
    dilations = [2**power for power in range(max(1, (image.shape[-1] // 16).bit_length() - 1))]
    gaps = torch.stack([(other - image).abs().mean(1, keepdim=True) for other in neighbours(image, dilations)])
    weights = (-gaps / (1e-4 + EDGE_SHARPNESS * gaps.square().mean(0).sqrt())).softmax(0)
    for _ in range(rounds):
        others, maps = neighbours(maps, dilations), torch.zeros_like(maps)
        for weight, other in zip(weights, others, strict=True):
            maps.addcmul_(weight, other)
    return maps
