"""How much a case's mask is in doubt, judged without its truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from ..tasks import Task
from .outline import Box


class Review(NamedTuple):
    """Each measure runs from 0 to 1."""

    doubt: float
    most_doubted: str | None
    """A class."""
    disagreement: float
    uncertainty: float
    outside_boxes: float
    """The share of the prediction that lies where the labels say that there is nothing."""
    unconstrained: float
    """The share of the mask that lies in no box."""
    marks_missed: float | None


class Tally:
    """Sums over the slices of one case, for each class."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sums = np.zeros((6, len(task.classes)))
        self.marks = np.zeros(2)

    def add_shares(self, channel: int, shares: Tensor) -> None:
        self.sums[5, channel] += float(shares.minimum(1 - shares).sum())

    def add_marks(self, count: int, missed: int) -> None:
        self.marks += count, missed

    def add_slice(self, labels: np.ndarray, predicted: np.ndarray, known: np.ndarray, boxes: Sequence[Box]) -> None:
        if not (labels.any() or predicted.any()):
            return
        own, free = self.task.channels(labels), self.task.channels(predicted)
        outside = np.ones_like(own)
        for box in boxes:
            outside[box.channel, box.rows, box.columns] = False
        counted = own, free, own & free, free & outside & known[:, None, None], own & outside
        self.sums[:5] += [[np.count_nonzero(plane) for plane in pixels] for pixels in counted]

    def review(self) -> Review:
        marks_missed = float(self.marks[1] / self.marks[0]) if self.marks[0] else None
        present = np.flatnonzero(self.sums[:2].any(0))
        if not len(present):
            return Review(0.0, None, 0.0, 0.0, 0.0, 0.0, marks_missed)
        own, free, both, outside, unboxed, unsure = self.sums[:, present]
        disagreement = 1 - 2 * both / (own + free)
        uncertainty = (unsure / own.clip(1)).clip(max=1)
        unconstrained = unboxed / own.clip(1)
        doubts = (disagreement + uncertainty) / 2
        measures = (float(one.mean()) for one in (disagreement, uncertainty, outside / free.clip(1), unconstrained))
        name = self.task.class_names[present[doubts.argmax()]]
        return Review(max(float(doubts.mean()), marks_missed or 0), name, *measures, marks_missed)
