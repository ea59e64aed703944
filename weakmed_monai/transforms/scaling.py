"""From a scan's voxels to slices at the plan's scale, and from logits at that scale back to the scan's grid."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..boxes import SliceBoxes
from ..geometry import Grid
from ..plan import Plan

CHUNK_PIXELS = 2**22
"""Slices are worked on in groups of about this many pixels, so a long scan never exists in single precision."""

STRETCH_PERCENTILES = (0.1, 99.9)


def chunks(slices: int, pixels: int, budget: int = CHUNK_PIXELS) -> Iterator[slice]:
    step = max(1, budget // pixels)
    return (slice(start, min(start + step, slices)) for start in range(0, slices, step))


def intensity_range(slices: np.ndarray, plan: Plan) -> tuple[float, float]:
    """The values of `(channels, S, H, W)` that become 0 and 1."""
    if plan.window_hu:
        return plan.window_hu
    step = max(1, round((slices[0].size / 2**18) ** 0.5))
    sample = slices[..., ::step, ::step]
    low, high = np.percentile(sample, STRETCH_PERCENTILES)
    if high == low:
        low, high = sample.min(), sample.max()
    return float(low), float(high) if high > low else float(low) + 1


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Resample `(N, C, H, W)`. Both sizes span the same field, edge to edge, so nothing shifts."""
    if maps.shape[2:] == size:
        return maps
    return functional.interpolate(maps, size, mode="bilinear", antialias=maps.shape[2] > size[0])


def scale_slices(voxels: np.ndarray, grid: Grid, plan: Plan, device: torch.device | None = None) -> Tensor:
    """Turn `(channels, *grid.shape)` voxels into `(S, channels, h, w)` half-precision slices from 0 to 1."""
    slices = grid.to_slices(voxels)
    low, high = intensity_range(slices, plan)
    size = plan.scaled_size(grid)
    scaled = torch.empty(slices.shape[1], len(slices), *size, dtype=torch.float16)
    for chunk in chunks(slices.shape[1], slices[:, 0].size):
        values = torch.from_numpy(np.array(slices[:, chunk].swapaxes(0, 1), np.float32, order="C")).to(device)
        scaled[chunk] = resize(values.clamp_(low, high), size).sub_(low).div_(high - low)
    return scaled


def scale_boxes(boxes: SliceBoxes, grid: Grid, plan: Plan) -> SliceBoxes:
    """Take boxes from the pixels of the scan's slices to those of `scale_slices`."""
    factors = np.divide(plan.scaled_size(grid), grid.slice_shape[1:])
    rows, blocks = boxes.rows * [1, *factors, *factors, 1], boxes.blocks * [1, *factors, 1, *factors, 1]
    marks = np.floor((boxes.marks + np.array([0, 0.5, 0.5, 0])) * [1, *factors, 1])
    return SliceBoxes(rows, boxes.known, blocks, marks)


def channel_sources(indices: np.ndarray, shape: tuple[int, ...], context_step: int) -> tuple[np.ndarray, np.ndarray]:
    """Index `(S, channels, h, w)` slices with this to get the network's three channels for each of `indices`.

    They are a picture's colours, or the slice between its two neighbours.
    """
    neighbours = np.clip(indices[..., None] + context_step * np.arange(-1, 2), 0, shape[0] - 1)
    return neighbours, np.arange(3) % shape[1]


def threshold_logits(plan: Plan) -> Tensor:
    """`(C, 1, 1)`: the logit above which a pixel belongs to each class."""
    return torch.tensor(plan.thresholds or [0.5] * len(plan.task.classes)).logit().view(-1, 1, 1)


def label_slices(logits: Tensor, plan: Plan) -> Tensor:
    """Turn `(S, C, H, W)` logits into an `(S, H, W)` label map.

    A class needs its threshold and, if it is nested, its parent. Among rivals the one furthest above its own wins.
    """
    thresholds = threshold_logits(plan).flatten().tolist()
    labels = torch.zeros_like(logits[:, 0], dtype=torch.uint8)
    parents = plan.task.parents
    for parent in [None, *sorted({parent for parent in parents if parent is not None})]:
        region = labels == (0 if parent is None else parent + 1)
        best: Tensor | float = 0.0
        rivals = [channel for channel, other in enumerate(parents) if other == parent]
        for channel in rivals:
            margin = logits[:, channel] - thresholds[channel]
            labels.masked_fill_(region & (margin > best), channel + 1)
            if channel != rivals[-1]:
                best = margin.clamp_(min=best)
    return labels


def restore_labels(logits: Tensor, grid: Grid, plan: Plan) -> np.ndarray:
    """Turn `(S, C, h, w)` logits at the plan's scale into a uint8 label map of `grid.shape`."""
    size = grid.slice_shape[1:]
    labels = np.zeros(grid.slice_shape, np.uint8)
    lowest = threshold_logits(plan).min().item()
    # Interpolation never exceeds the highest logit, so the other slices are empty.
    occupied = (logits.amax((1, 2, 3)) > lowest).nonzero()[:, 0]
    for chunk in chunks(len(occupied), logits.shape[1] * size[0] * size[1]):
        full = resize(logits[occupied[chunk]].float(), tuple(size))
        labels[occupied[chunk].cpu().numpy()] = label_slices(full, plan).cpu().numpy()
    return grid.from_slices(labels)


def restore_probabilities(logits: Tensor, grid: Grid) -> np.ndarray:
    """Turn one class's `(S, h, w)` logits into probabilities of `grid.shape`, as uint8 in which 255 stands for 1."""
    count, *size = grid.slice_shape
    probabilities = torch.empty(count, *size, dtype=torch.uint8)
    for chunk in chunks(count, probabilities[0].numel()):
        probabilities[chunk] = resize(logits[chunk, None].float(), tuple(size))[:, 0].sigmoid().mul_(255).round_()
    return grid.from_slices(probabilities.numpy())
