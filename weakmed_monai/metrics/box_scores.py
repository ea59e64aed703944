"""Score a prediction against boxes alone."""

import numpy as np
from monai.data.box_utils import box_iou
from scipy import ndimage

from ..boxes import SliceBoxes, boxes_from_masks, filled_masks

MATCH_IOU = 0.5


def box_overlap(masks: np.ndarray, boxes: SliceBoxes) -> np.ndarray:
    """Compare the filled boxes of `(C, S, H, W)` predicted masks with the true ones, on the slices that are known.

    Returns `(2, C)`: the pixels in both, and the pixels in either. Their ratio is the box IoU. It tells whether a
    prediction is in the right place and of the right extent, and nothing about its shape. A class that has 3D boxes
    is compared by the 3D boxes of its pieces.
    """
    known = boxes.known.T[..., None, None]
    predicted = filled_masks(_united(boxes_from_masks(masks & known), boxes), masks.shape[2:])
    for channel in np.unique(boxes.blocks[:, 6]).astype(int):
        predicted[channel] = _solid(masks[channel] & known[channel]) & known[channel]
    true = filled_masks(boxes, masks.shape[2:]) & known
    return np.array([[np.count_nonzero(one) for one in pixels] for pixels in (predicted & true, predicted | true)])


def _united(pieces: SliceBoxes, true: SliceBoxes) -> SliceBoxes:
    """Pieces whose middles lie in the same true box get one box round them all. Of several, the smallest counts."""
    rows = pieces.rows.copy()
    for index in np.intersect1d(rows[:, 0], true.rows[:, 0]):
        own, drawn = np.flatnonzero(rows[:, 0] == index), true.on_slice(index)
        drawn = drawn[np.argsort((drawn[:, 2:4] - drawn[:, :2]).prod(1))]
        middles = (rows[own, None, 1:3] + rows[own, None, 3:5]) / 2
        held = ((middles >= drawn[:, :2]) & (middles <= drawn[:, 2:4])).all(2) & (rows[own, 5:] == drawn[:, 4])
        own, holders = own[held.any(1)], held.argmax(1)[held.any(1)]
        for members in (own[holders == holder] for holder in np.unique(holders)):
            rows[members, 1:3], rows[members, 3:5] = rows[members, 1:3].min(0), rows[members, 3:5].max(0)
    return SliceBoxes(rows, pieces.known)


def _solid(mask: np.ndarray) -> np.ndarray:
    """The filled 3D boxes of the pieces of an `(S, H, W)` mask."""
    solid = np.zeros_like(mask)
    for piece in ndimage.find_objects(ndimage.label(mask, np.ones((3, 3, 3)))[0]):
        solid[piece] = True
    return solid


def box_scores(mask: np.ndarray, boxes: SliceBoxes, channel: int) -> dict[str, float]:
    """Score one class's `(S, H, W)` predicted mask. It, or the truth, has something on a slice that is known.

    `box_recall` is the share of the true boxes that a predicted box on the same slice matches.
    """
    rows = known_rows(boxes, channel) * [1, 1, 1, 1, 1, 0]
    blocks = boxes.blocks[boxes.blocks[:, 6] == channel] * [1, 1, 1, 1, 1, 1, 0]
    true = SliceBoxes(rows, boxes.known[:, [channel]], blocks)
    both, either = box_overlap(mask[None], true)[:, 0]
    scores = {"box_iou": float(both / max(either, 1))}
    if len(rows):
        predicted = _united(boxes_from_masks(_solid(mask)[None] if len(blocks) else mask[None]), true)
        slices = np.unique(rows[:, 0]).astype(int)
        ious = [box_iou(true.on_slice(index)[:, :4], predicted.on_slice(index)[:, :4]) for index in slices]
        scores["box_recall"] = float(np.mean(np.concatenate([np.any(one >= MATCH_IOU, 1) for one in ious])))
    return scores


def known_rows(boxes: SliceBoxes, channel: int) -> np.ndarray:
    """The rows of one class, on the slices where its boxes are complete."""
    return boxes.rows[(boxes.rows[:, 5] == channel) & boxes.known[boxes.rows[:, 0].astype(int), channel]]
