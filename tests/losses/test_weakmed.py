"""M2B and the WeakMed loss against the paper's formulas, written as plain loops."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from weakmed_monai.losses import WeakMedLoss, fill_boxes, mask_to_box


@st.composite
def problems(draw):
    """Two views of non-square logits with boxes that may overlap, be padding, or be absent."""
    batch, classes, count = draw(st.integers(1, 2)), draw(st.integers(1, 3)), draw(st.integers(0, 5))
    height, width = draw(st.integers(1, 17)), draw(st.integers(1, 12))
    boxes = torch.zeros(batch, count, 5)
    for box in boxes.view(-1, 5):
        top, left = draw(st.integers(0, height - 1)), draw(st.integers(0, width - 1))
        bottom, right = draw(st.integers(top + 1, height)), draw(st.integers(left + 1, width))
        box[:] = torch.tensor([top, left, bottom, right, draw(st.integers(-1, classes - 1))])
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    views = 3 * torch.randn(2, batch, classes, height, width, generator=generator, dtype=torch.float64)
    return [view.clone().requires_grad_() for view in views], boxes


def looped_m2b(probabilities, boxes):
    result, filled = probabilities.clone(), torch.zeros_like(probabilities, dtype=torch.bool)
    for image, rows in enumerate(boxes.int().tolist()):
        for top, left, bottom, right, channel in (row for row in rows if row[4] >= 0):
            crop = probabilities[image, channel, top:bottom, left:right]
            for row in range(top, bottom):
                for column in range(left, right):
                    value = min(crop[row - top].max(), crop[:, column - left].max())
                    pixel = (image, channel, row, column)
                    if not filled[pixel] or value < result[pixel]:
                        result[pixel] = value
                    filled[pixel] = True
    return result, filled


def looped_loss(views, boxes):
    first, second = (view.sigmoid() for view in views)
    loss = 0
    for probabilities in (first, second):
        boxed, filled = looped_m2b(probabilities, boxes)
        loss += -torch.where(filled, boxed, 1 - boxed).log().mean() / 2
        pairs = list(zip(boxed.flatten(0, 1), filled.flatten(0, 1), strict=True))
        loss += sum(1 - (2 * (t * b).sum() + 1) / (t.sum() + b.sum() + 1) for t, b in pairs) / len(pairs) / 2

    def kl(p, q):
        return p * (p / q).log() + (1 - p) * ((1 - p) / (1 - q)).log()

    return loss + (kl(first, second) + kl(second, first))[filled].sum() / (2 * max(filled.sum(), 1))


@given(problems())
def test_m2b_and_filled_boxes_equal_the_loops(problem):
    (logits, _), boxes = problem
    expected, filled = looped_m2b(logits, boxes)
    assert torch.equal(mask_to_box(logits, boxes), expected)
    assert torch.equal(mask_to_box(logits, boxes.flip(1)), expected)
    assert torch.equal(fill_boxes(boxes, logits.shape), filled)


@given(problems())
def test_loss_and_gradients_equal_the_loops(problem):
    views, boxes = problem
    ours, looped = WeakMedLoss()(views, boxes), looped_loss(views, boxes)
    torch.testing.assert_close(ours, looped)
    torch.testing.assert_close(torch.autograd.grad(ours, views), torch.autograd.grad(looped, views))


def test_m2b_worked_by_hand():
    logits = torch.tensor([[[[1.0, 5, -2, 9], [3, -4, 0, -7], [8, 8, 8, 8]]]])
    boxed = mask_to_box(logits, torch.tensor([[[0, 0, 2, 3, 0]]]))
    assert boxed[0, 0].tolist() == [[3, 5, 0, 9], [3, 3, 0, -7], [8, 8, 8, 8]]


def test_loss_worked_by_hand():
    loss = WeakMedLoss()([torch.zeros(1, 1, 2, 2)] * 2, torch.tensor([[[0, 0, 1, 2, 0]]]))
    assert loss.item() == pytest.approx(math.log(2) + 1 - 3 / 5)


def test_any_shape_that_fits_the_box_costs_nothing():
    diagonal = torch.full((1, 1, 12, 10), -20.0)
    diagonal[0, 0, 2:8, 3:9] += 40 * torch.eye(6)
    boxes = torch.tensor([[[2, 3, 8, 9, 0]]])
    assert WeakMedLoss()(diagonal, boxes) < 1e-5
    assert WeakMedLoss(m2b=False)(diagonal, boxes) > 1


def test_unknown_pixels_get_no_gradient_and_excuse_their_lines():
    logits = torch.randn(1, 2, 8, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    known = torch.ones(1, 2, 8, 8, dtype=torch.bool)
    known[:, 1] = known[..., 7] = False
    boxes = torch.tensor([[[2, 4, 6, 8, 0], [1, 1, 3, 3, 1]]])
    WeakMedLoss()([logits, logits * 2], boxes, known).backward()
    assert logits.grad[~known].abs().max() == 0 < logits.grad[known].abs().max()
    columns = logits[0, 0, 2:6, 4:7].amax(0).expand(4, 3)
    assert torch.equal(mask_to_box(logits, boxes, known)[0, 0, 2:6, 4:7], columns)
    assert WeakMedLoss()([logits, logits * 2], boxes, torch.zeros_like(known)) == 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_overflow(dtype):
    logits = (30 * torch.randn(1, 1, 512, 512, generator=torch.Generator().manual_seed(0))).to(dtype).requires_grad_()
    boxes = torch.tensor([[[3, 5, 501, 499, 0]]])
    loss = WeakMedLoss()([logits, -logits], boxes)
    loss.backward()
    torch.testing.assert_close(loss, WeakMedLoss()([logits.float(), -logits.float()], boxes))
    assert logits.grad.isfinite().all()


def test_views_are_resized_to_the_first():
    first, second = torch.randn(1, 1, 8, 6), torch.randn(1, 1, 16, 12)
    boxes = torch.tensor([[[1, 1, 5, 4, 0]]])
    resized = functional.interpolate(second, (8, 6), mode="bilinear")
    assert WeakMedLoss()([first, second], boxes) == WeakMedLoss()([first, resized], boxes)


def test_fractional_tiny_and_overhanging_boxes():
    boxes = torch.tensor([[[0.4, 0.6, 1.6, 1.9, 0], [3.1, 3.1, 3.3, 3.3, 0], [-5, 4, 1, 99, 0], [-9, 0, -1, 5, 0]]])
    filled = fill_boxes(boxes, torch.Size([1, 1, 4, 5]))
    assert filled[0, 0].nonzero().tolist() == [[0, 1], [0, 4], [1, 1], [3, 3]]


@pytest.mark.parametrize(("boxes", "cause"), [(torch.zeros(1, 3, 4), "shape"), (torch.ones(1, 1, 5), "class 1")])
def test_malformed_boxes_are_refused(boxes, cause):
    with pytest.raises(ValueError, match=cause):
        mask_to_box(torch.zeros(1, 1, 4, 4), boxes)
