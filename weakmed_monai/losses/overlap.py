"""BCE and Dice over the supervised pixels alone."""

import torch
from torch import Tensor


def softplus(logits: Tensor) -> Tensor:
    """BCE against 0. On a CPU this form is several times as fast as torch's, whose `log1p` is not vectorised."""
    size = logits.abs()
    return (logits + size) / 2 - size.sigmoid().log()


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where `mask` is true, or 0 where it never is."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def dice_loss(probabilities: Tensor, target: Tensor, known: Tensor, *, batch_dice: bool = False) -> Tensor:
    """`1 - (2 |P T| + 1) / (|P| + |T| + 1)`, averaged over the classes and images of `(B, C, ...)` that are known."""
    axes = [axis for axis in range(target.ndim) if axis > 1 or (batch_dice and axis == 0)]
    probabilities, target = probabilities * known, target * known
    overlap = (2 * (probabilities * target).sum(axes) + 1) / (probabilities.sum(axes) + target.sum(axes) + 1)
    return masked_mean(1 - overlap, torch.any(known, axes))


def bce_dice(logits: Tensor, target: Tensor, known: Tensor, *, batch_dice: bool = False) -> Tensor:
    target = target.to(logits.dtype)
    bce = masked_mean(softplus(logits) - logits * target, known)
    return bce + dice_loss(logits.sigmoid(), target, known, batch_dice=batch_dice)
