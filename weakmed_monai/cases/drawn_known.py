"""From the boxes drawn on a case to what may be taught: where a class is absent, and where nobody has said."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ..boxes import SliceBoxes
from ..geometry import Grid
from ..tasks import Task, TaskClass

MARGIN_MM = 15.0
"""An unboxed slice this near to a boxed one is always unknown."""

OPEN_END_MM = 300.0
"""How far an organ may go on past boxes that show no sign of its end: the length of a large lung."""

TAPERED_AREA = 0.4
"""The boxes show that an organ is ending when, on its last slice, they cover at most this share of its largest."""

LESION_REACH = 2.0
"""How far a lesion may go on past a box, in lengths of that box's longer side."""

_LESION_NAME = re.compile(r"lesion|tumou?r|nodule|polyp|metasta|cyst|cancer", re.IGNORECASE)


@dataclass
class Evidence:
    """What the box files say about one case."""

    rows: list[tuple[float, ...]] = field(default_factory=list)
    unboxed: set[tuple[int, int]] = field(default_factory=set)
    """The slice and class of each point or line."""
    is_empty: bool = False
    """Whether someone looked at the whole image and found nothing."""
    every: int = 1
    """Above 1, the annotator saw only the slices that `weakmed slices` wrote at this step."""


def settle(evidence: Evidence, grid: Grid, task: Task, sought: np.ndarray, *, complete: bool) -> SliceBoxes:
    """`sought` is `(C,)`: whether anyone was looking for each class. A missing box says nothing of the others."""
    rows = np.array(evidence.rows, float).reshape(-1, 6)
    shape = (grid.slice_shape[0], len(task.classes))
    drawn = _marked(rows, shape)
    rows = _nest(rows, task)
    present = _marked(rows, shape)
    unboxed = np.zeros(shape, bool)
    for index, channel in evidence.unboxed:
        unboxed[index, channel] = True
    for channel, parent in reversed(list(enumerate(task.parents))):
        if parent is not None:  # A point on a child may lie outside its parent's boxes, if the parent has none.
            unboxed[:, parent] |= unboxed[:, channel] & ~drawn[:, parent]

    if grid.is_volume and (len(rows) or not evidence.is_empty):
        absent = _absent_in_volume(rows, drawn, unboxed, grid, task)
    else:
        absent = np.ones(shape, bool)
    known = drawn | (absent & ~present & sought)
    if complete:
        known[:: evidence.every] = True
    return SliceBoxes(rows, known & ~unboxed)


def _marked(rows: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    marked = np.zeros(shape, bool)
    marked[rows[:, 0].astype(int), rows[:, 5].astype(int)] = True
    return marked


def _nest(rows: np.ndarray, task: Task) -> np.ndarray:
    """Grow the parent's box that overlaps a child's most until it holds it. Where none overlaps, add one."""
    nested = [(child, parent) for child, parent in enumerate(task.parents) if parent is not None]
    if not nested:
        return rows
    groups: dict[tuple[int, int], list[np.ndarray]] = defaultdict(list)
    for row in np.unique(rows, axis=0):
        groups[int(row[0]), int(row[5])].append(row[1:5])
    for child, parent in reversed(nested):
        for index in [index for index, channel in groups if channel == child]:
            outer, added = np.array(groups[index, parent]).reshape(-1, 4), []
            for box in groups[index, child]:
                overlaps = (np.minimum(outer[:, 2:], box[2:]) - np.maximum(outer[:, :2], box[:2])).clip(0).prod(axis=1)
                if overlaps.any():
                    best = outer[overlaps.argmax()]
                    best[:2], best[2:] = np.minimum(best[:2], box[:2]), np.maximum(best[2:], box[2:])
                else:
                    added.append(box)
            groups[index, parent] = [*outer, *added]
    return np.array([(key[0], *box, key[1]) for key, boxes in groups.items() for box in boxes]).reshape(-1, 6)


def _absent_in_volume(rows: np.ndarray, drawn: np.ndarray, unboxed: np.ndarray, grid: Grid, task: Task) -> np.ndarray:
    """`(S, C)`: the slices that are safely beyond each class."""
    heights = _heights_mm(grid)
    absent = np.zeros(drawn.shape, bool)
    for channel, (item, parent) in enumerate(zip(task.classes, task.parents, strict=True)):
        own = rows[rows[:, 5] == channel]
        at, sides = own[:, 0].astype(int), (own[:, 3:5] - own[:, 1:3]) * grid.spacing_mm[1:]
        if _is_lesion(item):
            absent[:, channel] = _beyond_lesions(heights, at, sides, grid.spacing_mm[0])
            if not len(own) or (parent is not None and drawn[:, parent].any()):
                # A small lesion may lie between the slices that someone drew on.
                absent[:, channel] &= drawn.any(axis=1)
        elif drawn[:, channel].any():
            absent[:, channel] = _beyond_organ(heights, at, sides, drawn[:, channel])
        for height in heights[unboxed[:, channel]]:
            absent[:, channel] &= np.abs(heights - height) > OPEN_END_MM
        if parent is not None:
            absent[:, channel] |= absent[:, parent]
    return absent


def _is_lesion(item: TaskClass) -> bool:
    return item.lesion or bool(_LESION_NAME.search(item.name))


def _heights_mm(grid: Grid) -> np.ndarray:
    """How far each slice is from the first."""
    if grid.slice_origins is None or grid.slice_axis != 2:
        return np.arange(grid.slice_shape[0]) * grid.spacing_mm[0]
    first, second = grid.index_to_slices(np.array([[0, 0, 0], [0, 0, 1]]))[:, 0]
    origins = grid.slice_origins[:: second - first]
    return np.linalg.norm(origins - origins[0], axis=1)


def _beyond_lesions(heights: np.ndarray, at: np.ndarray, sides_mm: np.ndarray, step_mm: float) -> np.ndarray:
    reach = np.zeros(len(heights))
    np.maximum.at(reach, at, MARGIN_MM + step_mm + LESION_REACH * sides_mm.max(axis=1))
    above = heights > np.maximum.accumulate(np.where(reach > 0, heights + reach, -np.inf))
    below = heights < np.minimum.accumulate(np.where(reach > 0, heights - reach, np.inf)[::-1])[::-1]
    return above & below


def _beyond_organ(heights: np.ndarray, at: np.ndarray, sides_mm: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Everything between an organ's first and last box is unknown, and so is a margin at each end."""
    # A box that only stands in for a child's shows that the organ is there, and not how large it is.
    areas = np.bincount(at, sides_mm.prod(axis=1), len(heights)) * drawn
    boxed, largest = np.flatnonzero(areas), areas.argmax()

    def margin_mm(end: int) -> float:
        share = areas[end] / areas[largest]
        if share > TAPERED_AREA:
            return OPEN_END_MM
        # Go on until the area, falling as it has since the largest slice, reaches nothing. Then add the widest gap
        # between boxed slices, since the annotator would have looked that much further.
        to_nothing = abs(heights[end] - heights[largest]) * share / (1 - share)
        return min(MARGIN_MM + to_nothing + np.diff(heights[boxed]).max(), OPEN_END_MM)

    lowest, highest = heights[at.min()] - margin_mm(boxed[0]), heights[at.max()] + margin_mm(boxed[-1])
    return (heights < lowest) | (heights > highest)
