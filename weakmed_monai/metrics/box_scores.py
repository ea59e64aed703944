"""Score a prediction against boxes alone."""

import numpy as np

from ..boxes import SliceBoxes, boxes_from_masks, filled_masks


def box_overlap(masks: np.ndarray, boxes: SliceBoxes) -> np.ndarray:
    """Compare the filled boxes of `(C, S, H, W)` predicted masks with the true ones, on the slices that are known.

    Returns `(2, C)`: the pixels in both, and the pixels in either. Their ratio is the box IoU. It tells whether a
    prediction is in the right place and of the right extent, and nothing about its shape.
    """
    known = boxes.known.T[..., None, None]
    predicted = filled_masks(boxes_from_masks(masks & known), masks.shape[2:])
    true = filled_masks(boxes, masks.shape[2:]) & known
    return np.array([[np.count_nonzero(one) for one in pixels] for pixels in (predicted & true, predicted | true)])
