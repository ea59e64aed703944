"""The connected pieces of a class. Voxels that touch at a face, an edge or a corner belong together."""

import numpy as np
from scipy import ndimage

from ..tasks import Task

Window = tuple[slice, ...]


def class_values(task: Task, channel: int) -> list[int]:
    """The label values of a class and of those inside it."""
    values = np.arange(len(task.classes) + 1)
    return values[task.channels(values)[channel]].tolist()


def find_pieces(label_map: np.ndarray, values: list[int]) -> tuple[Window, np.ndarray, int]:
    """The smallest window that holds these values, the number of each voxel's piece in it from 1, and the count."""
    mask = label_map == values[0]
    for value in values[1:]:
        mask |= label_map == value
    axes = range(mask.ndim)
    occupied = [np.flatnonzero(mask.any(tuple(other for other in axes if other != axis))) for axis in axes]
    window = tuple(slice(index[0], index[-1] + 1) if len(index) else slice(0, 1) for index in occupied)
    pieces, count = ndimage.label(mask[window], np.ones([3] * mask.ndim))
    return window, pieces, count


def keep_largest(slices: np.ndarray, task: Task, keep: int) -> None:
    """Clear all but the `keep` largest pieces of each outermost class in an `(S, H, W)` label map, in place."""
    for channel in (channel for channel, parent in enumerate(task.parents) if parent is None):
        window, pieces, count = find_pieces(slices, class_values(task, channel))
        sizes = sum(np.bincount(plane.ravel(), minlength=count + 1) for plane in pieces)
        dropped = np.zeros(count + 1, bool)
        dropped[1 + np.argsort(-np.asarray(sizes)[1:], kind="stable")[keep:]] = True
        for labels, plane in zip(slices[window], pieces, strict=True):
            labels[dropped[plane]] = 0
