"""The sum that a recipe minimises."""

from collections.abc import Callable
from functools import reduce

import torch
from torch import Tensor

from ..settings import Settings
from .additions import background_loss, teacher_masks
from .batch import Batch, ramp
from .m2b import fill_boxes
from .overlap import bce_dice, dice_loss
from .peers import level_set_loss, mean_field_masks, pairwise_loss, projection_loss

BoxLoss = Callable[[list[Tensor], Tensor, Tensor], Tensor]

TEACHER_RAMP = (0.15, 0.4)


class Objective:
    """The box loss with the terms that the settings add to it, or a baseline's loss in its place."""

    def __init__(self, box_loss: BoxLoss, settings: Settings) -> None:
        self.box_loss = box_loss
        self.settings = settings

    def __call__(self, views: list[Tensor], seen: list[Tensor], batch: Batch, teacher: Tensor | None) -> Tensor:
        """`views` and `teacher` are logits in the boxes' frame, and `seen` has the pixels that each view covered."""
        settings = self.settings
        filled = fill_boxes(batch.boxes, batch.known.shape)
        knowns = [batch.known & pixels for pixels in seen]

        def mean(term: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            return torch.stack([term(view, known) for view, known in zip(views, knowns, strict=True)]).mean()

        def against(masks: Tensor) -> Tensor:
            return mean(lambda view, known: bce_dice(view, masks, known, batch_dice=settings.batch_dice))

        if settings.supervision == "masks":
            return against(batch.dense)

        if settings.supervision == "weakmed":
            loss = self.box_loss(views, batch.boxes, reduce(torch.logical_and, knowns))
            if settings.background_weight:
                loss = loss + settings.background_weight * mean(
                    lambda view, known: background_loss(view, filled, known)
                )
            if teacher is not None:
                weight = settings.teacher_weight * ramp(batch.progress, *TEACHER_RAMP)
                loss = loss + weight * against(teacher_masks(teacher, batch, filled, settings.edge_rounds))
            return loss

        projection = mean(lambda view, known: projection_loss(view, filled, known))
        if settings.supervision == "boxinst":
            return projection + mean(lambda view, _: pairwise_loss(view, batch, filled))
        if settings.supervision == "boxlevelset":
            return 3 * projection + 0.05 * mean(lambda view, _: level_set_loss(view, batch))
        assert teacher is not None
        masks, weight = mean_field_masks(teacher, batch, filled), ramp(batch.progress, *TEACHER_RAMP)
        return projection + weight * mean(lambda view, known: dice_loss(view.sigmoid(), masks, known))
