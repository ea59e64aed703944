"""3D Slicer's `.mrk.json`: a ROI is a centre, a size in mm, and a row-major matrix whose columns are its axes."""

import re
from typing import Any

import numpy as np

from ...errors import WeakMedError
from .records import BoxFile, Page, WorldBox, corners, number, space_of

FORMAT = "3D Slicer ROI"


def recognises(content: Any) -> bool:
    markups = content.get("markups") if isinstance(content, dict) else None
    return isinstance(markups, list) and any(map(_is_roi, markups))


def _is_roi(markup: Any) -> bool:
    """Points, lines, curves and planes are saved in the same way."""
    if not isinstance(markup, dict):
        return False
    kind = str(markup.get("type")).casefold()
    return kind == "roi" or ("size" in markup and kind != "plane")


def read(file: BoxFile, content: Any) -> None:
    # The file names no volume. Its own name may start with that of the case, or its folder may have it.
    stem = file.path.stem.removesuffix(".mrk")
    starts = [stem[: gap.start()] for gap in re.finditer(r"[-_ .]|$", stem)]
    page = Page((*reversed(starts), file.path.parent.name))
    file.pages, file.one_object = [page], True
    for place, markup in enumerate(content["markups"], 1):
        with file.entry(f"markup {place}"):
            if _is_roi(markup):
                page.world_boxes.append(_read_roi(markup, stem))


def _read_roi(markup: Any, stem: str) -> WorldBox:
    units = markup.get("coordinateUnits", "mm")
    if (units[0] if isinstance(units, list) else units) != "mm":
        raise WeakMedError(f"its unit is `{units}`. Save it in mm.")
    if markup.get("insideOut") is True:
        raise WeakMedError("the ROI is inside out, so it marks what is round it. Turn `Inside out` off.")
    centre, size = (np.array([number(value, f"`{key}`") for value in markup[key]]) for key in ("center", "size"))
    axes = np.reshape([number(value, "`orientation`") for value in markup.get("orientation", np.eye(3).flat)], (3, 3))
    points = centre.reshape(3) + corners(list(-size / 2), list(size / 2)) @ axes.T
    return WorldBox(str(markup.get("name") or stem), points, space_of(markup.get("coordinateSystem")) or "LPS")
