"""Which crops each training step sees."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.utils.data import Dataset

from ..boxes import pad_boxes
from ..losses.batch import Batch
from ..plan import Plan
from ..settings import Settings
from ..transforms.scaling import channel_sources
from .augment import Augmentation
from .cache import CachedCase

TARGET_SHARE = 0.7
"""This share of crops is drawn round a box, evenly over the classes. The rest is drawn anywhere, on empty slices
too, so that a whole scan does not grow organs."""


class Batches(Dataset):
    """Item `n` is the batch and the view sizes of step `n`. It depends on the seed and on `n` alone."""

    def __init__(self, cases: Sequence[CachedCase], plan: Plan, settings: Settings) -> None:
        self.cases = cases
        self.size = plan.image_size
        self.settings = settings
        self.augmentation = Augmentation.named(settings.augmentation, plan)
        counts = np.concatenate([case.boxes.counts() for case in cases])
        places = np.array([(n, index) for n, case in enumerate(cases) for index in range(len(case.boxes.known))])
        self.most_boxes = int(counts.sum(1).max())
        self.anywhere = places[np.concatenate([case.boxes.known.any(1) for case in cases])]
        self.by_class = [(channel, places[column > 0]) for channel, column in enumerate(counts.T) if column.any()]

    def __len__(self) -> int:
        return self.settings.max_steps

    def __getitem__(self, step: int) -> tuple[Batch, tuple[int, ...]]:
        rng = np.random.default_rng([self.settings.seed, step])
        count = self.settings.batch_size
        crops = zip(*(self._draw_crop(rng) for _ in range(count)), strict=True)
        image, boxes, known, dense = (torch.from_numpy(np.stack(part)) for part in crops)
        warps, colours = self.augmentation.draw_warps(rng, count), self.augmentation.draw_colours(rng, count)
        batch = Batch(image, boxes, known, dense, warps, colours, torch.tensor(step / len(self)))
        return batch, self.augmentation.draw_sizes(rng, self.size)

    def _draw_crop(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        channel, places = None, self.anywhere
        if rng.random() < TARGET_SHARE:
            channel, places = self.by_class[rng.integers(len(self.by_class))]
        number, index = rng.choice(places)
        case = self.cases[number]
        slices, boxes = case.slices(), case.boxes.on_slice(index)
        extent = np.array(slices.shape[2:])

        if channel is None:
            corner = rng.uniform(0, extent) - self.size / 2
        else:
            box = rng.choice(boxes[boxes[:, 4] == channel])
            corner = box[:2] + rng.random(2) * (box[2:4] - self.size - box[:2])
        corner = np.where(extent > self.size, corner.clip(0, extent - self.size), (extent - self.size) / 2).astype(int)
        start, stop = np.maximum(corner, 0), np.minimum(corner + self.size, extent)
        source, target = (tuple(map(slice, start - origin, stop - origin)) for origin in (0, corner))

        image = np.zeros((3, self.size, self.size), np.float16)
        image[:, *target] = slices[:, :, *source][channel_sources(np.array(index), slices.shape, case.context_step)]
        known = np.empty((case.boxes.known.shape[1], self.size, self.size), bool)
        known[:] = case.boxes.known[index][:, None, None]
        # A box that the crop cuts need not be reached within it. An unknown rim on the cut sides tells M2B so.
        cut_before, cut_after = start > 0, stop < extent
        known[:, 0] &= ~cut_before[0]
        known[:, :, 0] &= ~cut_before[1]
        known[:, -1] &= ~cut_after[0]
        known[:, :, -1] &= ~cut_after[1]
        dense = np.zeros(known.shape if case.masks_file else 0, bool)
        if case.masks_file:
            dense[:, *target] = case.masks()[index, :, *source]
        return image, pad_boxes(boxes - [*corner, *corner, 0], self.most_boxes), known, dense
