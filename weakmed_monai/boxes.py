"""Boxes on slices: the only label that training sees.

A box is `(top, left, bottom, right, class)` in pixel edges of the slice frame: the lower corner, the exclusive upper
corner, and the class channel. A 2 x 3 patch at the top left of an image is `(0, 0, 2, 3, class)`.
"""

from dataclasses import dataclass

import numpy as np

PADDING = -1
"""The class of a row that only fills a batch up to a fixed size."""


@dataclass(frozen=True, eq=False)
class SliceBoxes:
    """Everything that is known about one case.

    `rows` is `(N, 6)` float32: the slice, then a box. They are kept sorted and unique, so that the order in which a
    file lists its boxes never changes a training run. `known` is `(S, C)` bool: where it is true, the slice's boxes
    of that class are complete and the rest of the slice is background. Elsewhere nothing is claimed.
    """

    rows: np.ndarray
    known: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", np.unique(np.asarray(self.rows, np.float32).reshape(-1, 6), axis=0))

    def on_slice(self, index: int) -> np.ndarray:
        """The `(N, 5)` boxes of one slice."""
        start, stop = np.searchsorted(self.rows[:, 0], [index, index + 1])
        return self.rows[start:stop, 1:]

    def counts(self) -> np.ndarray:
        """`(S, C)`: how many boxes each slice has of each class."""
        counts = np.zeros(self.known.shape, int)
        np.add.at(counts, (self.rows[:, 0].astype(int), self.rows[:, 5].astype(int)), 1)
        return counts


def boxes_from_masks(masks: np.ndarray) -> SliceBoxes:
    """Put one tight box round each piece of each class on each slice of `(C, S, H, W)` masks.

    In boolean masks a piece is a set of pixels joined by sides or corners. Integer masks hold instance numbers, and
    each number is one piece, even where it touches another.
    """
    from scipy import ndimage

    rows = []
    for channel, index in np.argwhere(masks.any(axis=(2, 3))):
        pieces = masks[channel, index]
        if pieces.dtype == bool:
            pieces, _ = ndimage.label(pieces, np.ones((3, 3)))
        for down, across in filter(None, ndimage.find_objects(pieces)):
            rows.append((index, down.start, across.start, down.stop, across.stop, channel))
    return SliceBoxes(np.array(rows), np.ones((masks.shape[1], masks.shape[0]), bool))


def pixel_window(box: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that a box covers, as indices into its slice."""
    top, left, bottom, right = np.maximum(np.floor(box[:4] + 0.5), 0).astype(int)
    return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))


def filled_masks(boxes: SliceBoxes, size: tuple[int, ...]) -> np.ndarray:
    """Paint the boxes into `(C, S, H, W)` boolean masks, whose slices have `size`."""
    masks = np.zeros((*boxes.known.shape[::-1], *size), bool)
    for row in boxes.rows:
        masks[int(row[5]), int(row[0])][pixel_window(row[1:])] = True
    return masks


def pad_boxes(boxes: np.ndarray, count: int) -> np.ndarray:
    """Lengthen `(N, 5)` boxes to `(count, 5)` with padding rows."""
    padded = np.zeros((count, 5), np.float32)
    padded[:, 4] = PADDING
    padded[: len(boxes)] = boxes
    return padded
