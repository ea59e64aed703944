"""Validation from boxes alone: it chooses the checkpoint and each class's threshold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.engines import Evaluator
from torch import nn

from ..boxes import SliceBoxes
from ..data.cache import CachedCase
from ..inference.window import predict_slices
from ..metrics.box_scores import box_overlap
from ..plan import Plan
from .team import Team

THRESHOLDS = (0.5, 0.3, 0.7)
"""The first wins a tie."""
MOST_SLICES = {"cpu": 256, "gpu": 4096}
FEWEST_BOXED = 0.25
"""As a share of those."""


def scored_slices(labels: Sequence[SliceBoxes], most: int) -> list[np.ndarray]:
    """For each case, its part of about `most` slices that are spread evenly over all the known ones.

    Where boxes are rare, such a sample would miss them, so boxed slices are added.
    """

    def spread(among: np.ndarray, count: float) -> np.ndarray:
        indices = np.flatnonzero(among)
        return indices[:: max(1, math.ceil(len(indices) / count))]

    known = np.concatenate([boxes.known.any(1) for boxes in labels])
    boxed = np.concatenate([(boxes.counts() * boxes.known).any(1) for boxes in labels])
    chosen = np.zeros_like(known)
    chosen[spread(known, most)] = True
    if (chosen & boxed).sum() < FEWEST_BOXED * most:
        chosen[spread(boxed, 2 * FEWEST_BOXED * most)] = True
    ends = np.cumsum([len(boxes.known) for boxes in labels])
    return [np.flatnonzero(part) for part in np.split(chosen, ends[:-1])]


class BoxEvaluator(Evaluator):
    """After `run`, `state.metrics` has `box_iou`, the mean over the classes, and `thresholds`, the best for each.

    Each case is scored by one process of the team, and all get the same metrics.
    """

    def __init__(
        self,
        network: nn.Module,
        cases: Sequence[CachedCase],
        plan: Plan,
        profile: str,
        device: torch.device,
        team: Team,
    ) -> None:
        items = zip(cases, scored_slices([case.boxes for case in cases], MOST_SLICES[profile]), strict=True)
        own = [item for item in items if len(item[1])][team.rank :: team.size]
        super().__init__(device, own, decollate=False)
        self.team = team
        self.network = network
        self.plan = plan
        self.overlaps: list[np.ndarray] = []

    def _iteration(self, engine: Evaluator, batchdata: Any) -> dict:
        case, indices = batchdata
        logits = predict_slices(self.network, case.slices(), self.plan, case.context_step, self.state.device, indices)
        boxes = case.boxes.of_slices(indices)
        probabilities = logits.float().sigmoid().numpy().swapaxes(0, 1)
        self.overlaps.append(np.array([box_overlap(probabilities > cut, boxes) for cut in THRESHOLDS]))
        return {}

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        self.overlaps = []
        if self.state.epoch_length:
            with self.mode(self.network):
                super().run(global_epoch)
        self.overlaps = [overlap for share in self.team.gather(self.overlaps) for overlap in share]
        both, either = np.array(self.overlaps).transpose(2, 0, 1, 3)
        # A case without the class scores 0 where some is predicted, and is left out where none is.
        scores = (both / either.clip(min=1)).sum(0) / (either > 0).sum(0).clip(min=1)
        self.state.metrics["box_iou"] = float(scores.max(0).mean())
        self.state.metrics["thresholds"] = tuple(THRESHOLDS[best] for best in scores.argmax(0))
