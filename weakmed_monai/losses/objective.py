"""The sum that a recipe minimises."""

from collections.abc import Callable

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

    def __call__(self, views: list[Tensor], batch: Batch, known: Tensor, teacher: Tensor | None) -> Tensor:
        """`views` and `teacher` are logits in the boxes' frame; `known` is `batch.known`, less what a view missed."""
        settings = self.settings
        filled = fill_boxes(batch.boxes, known.shape)

        def mean(term: Callable[[Tensor], Tensor]) -> Tensor:
            return torch.stack([term(view) for view in views]).mean()

        def against(masks: Tensor) -> Tensor:
            return mean(lambda view: bce_dice(view, masks, known, batch_dice=settings.batch_dice))

        match settings.supervision:
            case "masks":
                return against(batch.dense)
            case "boxinst":
                return mean(lambda view: projection_loss(view, filled, known) + pairwise_loss(view, batch, filled))
            case "boxlevelset":
                return mean(lambda view: 3 * projection_loss(view, filled, known) + 0.05 * level_set_loss(view, batch))
            case "discobox":
                assert teacher is not None
                masks, weight = mean_field_masks(teacher, batch, filled), ramp(batch.progress, *TEACHER_RAMP)
                return mean(lambda v: projection_loss(v, filled, known) + weight * dice_loss(v.sigmoid(), masks, known))

        loss = self.box_loss(views, batch.boxes, known)
        if settings.background_weight:
            loss = loss + settings.background_weight * mean(lambda view: background_loss(view, filled, known))
        if teacher is not None:
            weight = settings.teacher_weight * ramp(batch.progress, *TEACHER_RAMP)
            loss = loss + weight * against(teacher_masks(teacher, batch, filled))
        return loss
