"""Put the boxes of a page on the slices of its scan."""

from typing import NamedTuple

import numpy as np

from ..errors import WeakMedError
from ..geometry import Grid
from ..io.annotations.records import LPS_TO_RAS, Edges, Label, Page, WorldBox
from ..io.scan import Scan
from .drawn_images import Target

SNAP_PIXELS = 0.02
"""An edge this near to a whole number is that number. Six decimals of a fraction of 20,000 pixels are as exact."""

_ONE_SLICE_REMEDY = "Draw a box on each slice, or on every few, for example on the pictures from `weakmed slices`."


class Mark(NamedTuple):
    slice: int
    label: Label
    box: tuple[float, ...] | None
    """`(top, left, bottom, right)`, inside the slice. Unset for a point or a line."""


def check_size(size: tuple[float, ...] | None, target: Target) -> None:
    """Refuse a stated `(width, height)` that is not the image's."""
    actual = _size(target)
    if size is None or size == actual:
        return
    remedy = "Use the images that the boxes were drawn on, and export with no resizing."
    if target.scan.exif_orientation > 4 and size == actual[::-1]:
        remedy = (
            "The picture has an EXIF rotation, and the file does not tell whether its tool applied it. If it did, swap "
            "the stated width and height. If it did not, remove the EXIF orientation from the picture."
        )
    raise WeakMedError(
        f"the image is {size[0]:g} wide and {size[1]:g} high here, but {target.scan.path} is {actual[0]} wide and "
        f"{actual[1]} high. {remedy}"
    )


def _size(target: Target) -> tuple[int, ...]:
    grid = target.scan.grid
    return grid.slice_shape[:0:-1] if target.file is None else grid.shape[:2]


def place_flat(page: Page, target: Target, label: Label, edges: Edges | None) -> Mark:
    scan, (width, height) = target.scan, _size(target)
    if edges is not None and page.relative:
        edges = edges[0] * width, edges[1] * height, edges[2] * width, edges[3] * height
    box = None if edges is None else _inside(edges, width, height, scan)
    if target.file is not None:
        return _from_file(scan, target.file, label, box)
    if target.slice is not None or not scan.grid.is_volume:
        if target.slice is None and page.slices not in (None, (0, 0)):
            raise WeakMedError(f"{scan.path} is a picture, whose one slice is 0. Leave `slice` empty.")
        return Mark(_one_slice(scan, target.slice or 0, target.slice or 0), label, box)
    if page.slices is None:
        raise WeakMedError(
            f"{scan.path} is a volume, and the box is on no slice. Give a CSV file a `slice` or `sop_instance_uid` "
            "column, or draw on the pictures from `weakmed slices`."
        )
    return Mark(_one_slice(scan, *page.slices), label, box)


def _from_file(scan: Scan, file: int, label: Label, box: tuple[float, ...] | None) -> Mark:
    """A box in the stored rows and columns of one file of a series."""
    if len(scan.files) != scan.grid.shape[2]:
        raise WeakMedError(f"{scan.files[file]} has many frames. Say which by `image` and `slice`, with no UID.")
    if scan.grid.slice_axis != 2:
        raise WeakMedError(
            f"{scan.path} is not an axial series, so a box on one of its images crosses many axial slices. "
            + _ONE_SLICE_REMEDY
        )
    top, left, bottom, right = box or (0, 0, 1, 1)
    low, high = _bounds(scan.grid, np.array([[left - 0.5, top - 0.5, file], [right - 0.5, bottom - 0.5, file]]))
    return Mark(int(low[0]), label, box and tuple(map(_snap, (low[1], low[2], high[1], high[2]))))


def place_world(scan: Scan, box: WorldBox) -> Mark:
    """A box covers the slices whose centres it holds, or else the one that it lies in."""
    grid = scan.grid
    if not grid.is_volume:
        raise WeakMedError(f"the box is in mm, but {scan.path} is a picture. Give the box in pixels.")
    flips = {"LPS": LPS_TO_RAS, "RAS": 1}
    readings = [
        _bounds(grid, grid.world_to_index(box.corners_mm * flips[space]))
        for space in ([box.space] if box.space else flips)
    ]
    inside = [(low, high) for low, high in readings if (high > 0).all() and (low < grid.slice_shape).all()]
    if not inside:
        centre = ", ".join(f"{value:g}" for value in box.corners_mm.mean(axis=0))
        raise WeakMedError(
            f"the box at ({centre}) mm in {box.space or 'LPS or RAS'} lies wholly outside {scan.path}. "
            "Check the coordinate system, and that it was drawn on this volume."
        )
    low, high = inside[0]
    first = max(int(np.ceil(low[0] - 0.5 + SNAP_PIXELS)), 0)
    last = min(int(np.floor(high[0] - 0.5 - SNAP_PIXELS)), grid.slice_shape[0] - 1)
    if first > last:
        first = last = int(np.clip((low[0] + high[0]) / 2, 0, grid.slice_shape[0] - 1))
    index = _one_slice(scan, first, last)
    if not np.allclose(inside[0], inside[-1], atol=SNAP_PIXELS):
        raise WeakMedError(
            f"boxes lie inside {scan.path} both as LPS and as RAS. Say which they are, in a `space` column or key: "
            "DICOM, ITK and LUNA16 use LPS, and nibabel uses RAS."
        )
    _, height, width = grid.slice_shape
    return Mark(index, box.label, _inside((low[2], low[1], high[2], high[1]), width, height, scan))


def _bounds(grid: Grid, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edges in the slice frame of the box round some indices of the grid frame."""
    edges = grid.index_to_slices(index) + 0.5
    return edges.min(axis=0), edges.max(axis=0)


def _one_slice(scan: Scan, first: int, last: int) -> int:
    count = scan.grid.slice_shape[0]
    if not 0 <= first <= last < count:
        stated = f"slice {first}" if first == last else f"slices {first} to {last}"
        raise WeakMedError(f"a box is on {stated}, but {scan.path} has 0 to {count - 1}. Count from 0 at the feet.")
    if first < last:
        raise WeakMedError(
            f"a 3D box spans slices {first} to {last} of {scan.path}. Training needs boxes that fit the object on "
            f"one slice, and a 3D box is too large on all but a few. {_ONE_SLICE_REMEDY}"
        )
    return first


def _inside(edges: Edges, width: int, height: int, scan: Scan) -> tuple[float, ...]:
    """Cut `(left, top, right, bottom)` to the image, and give `(top, left, bottom, right)`."""
    left, top, right, bottom = map(_snap, edges)
    if left < right and top < bottom and right > 0 and bottom > 0 and left < width and top < height:
        return max(top, 0), max(left, 0), min(bottom, height), min(right, width)
    box = f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g})"
    if left >= right or top >= bottom:
        raise WeakMedError(f"{box} on {scan.path} has no area. Delete it, or check which numbers are its size.")
    raise WeakMedError(
        f"{box} lies wholly outside {scan.path}, which is {width} wide and {height} high. "
        "Check that it was drawn on this image, at this size."
    )


def _snap(edge: float) -> float:
    return float(round(edge) if abs(edge - round(edge)) <= SNAP_PIXELS else round(edge, 2))
