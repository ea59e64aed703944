"""What `weakmed check` says about a data set: a summary, a contact sheet, and every problem."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from ..boxes import SliceBoxes
from ..cases import Case, CaseSet, check_cases, find_cases, split_cases
from ..cases.names import some
from ..errors import WeakMedError
from ..geometry import describe_shape
from ..io import atomic_path
from ..tasks import Task
from .pictures import SOFT_TISSUE_HU, class_colour, draw_boxes, fit, tile, to_picture

SHEET_TILES, SHEET_COLUMNS, TILE_SIDE = 24, 6, 256


@dataclass
class CheckReport:
    summary: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """What must be mended before training."""
    sheet: Path | None = None
    """Where the contact sheet is, if one was written."""

    def text(self) -> str:
        sections = ["\n".join(self.summary)] if self.summary else []
        if self.sheet:
            sections.append(f"Look at the boxes on their images in {self.sheet}.")
        if self.notes:
            sections.append("\n- ".join(["Notes:", *self.notes]))
        heading = f"{_count(len(self.problems), 'problem')}:" if self.problems else "No problems."
        return "\n\n".join([*sections, "\n- ".join([heading, *self.problems])])


@dataclass(frozen=True)
class _Seen:
    """What is kept of a good case."""

    case: Case
    sides: np.ndarray
    """`(N, 2)`: the channel of each box, and its longer side in mm or pixels."""
    slices: np.ndarray
    """`(3, C)`: how many slices have boxes of each class, are known to be empty of it, and are unknown."""
    tiles: list[tuple[Image.Image, str]]


def check_data(folder: Path, task: Task, *, complete: bool = False, sheet: Path | None = None) -> CheckReport:
    """Run the checks that training runs and describe the data. `sheet` is where to write the contact sheet, a PNG."""
    found = find_cases(folder, task, complete=complete)
    labelled = [case for case in found.cases if case.is_labelled]
    shown = set(_spread(labelled, SHEET_TILES)) if sheet else set()

    def visit(case: Case, voxels: np.ndarray, boxes: SliceBoxes) -> _Seen:
        extents = (boxes.rows[:, 3:5] - boxes.rows[:, 1:3]) * case.scan.grid.spacing_mm[1:]
        boxed = boxes.counts() > 0
        slices = np.stack([boxed, boxes.known & ~boxed, ~boxes.known & ~boxed]).sum(axis=1)
        tiles = _draw(case, voxels, boxes, found.task, SHEET_TILES // len(shown)) if case in shown else []
        return _Seen(case, np.column_stack([boxes.rows[:, 5], extents.max(axis=1)]), slices, tiles)

    checked = check_cases(found, visit)
    report = CheckReport(notes=checked.notes, problems=checked.problems)
    if found.cases:
        report.summary += _describe_cases(found)
    if checked.results:
        report.summary += _describe_grids([seen.case for seen in checked.results])
        report.summary += ["", *_describe_classes(found.task, checked.results, checked.sources)]
    if sheet and (tiles := [item for seen in checked.results for item in seen.tiles]):
        try:
            _write_sheet(sheet, tiles, found)
            report.sheet = sheet
        except WeakMedError as error:
            report.problems.append(str(error))
    return report


def _spread(items: Sequence, count: int) -> list:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def _draw(case: Case, voxels: np.ndarray, boxes: SliceBoxes, task: Task, count: int) -> list[tuple[Image.Image, str]]:
    """Tiles of the slices that have boxes of the most classes."""
    grid = case.scan.grid
    classes = (boxes.counts() > 0).sum(axis=1)
    richest = np.flatnonzero(classes == classes.max())
    candidates = richest if len(richest) >= count else np.flatnonzero(classes >= min(classes.max(), 1))
    tiles = []
    for index in _spread(candidates.tolist(), count):
        window = SOFT_TISSUE_HU if task.modality == "CT" else None
        picture = fit(to_picture(grid.to_slices(voxels)[:, index], window), TILE_SIDE, grid.spacing_mm[1:])
        draw_boxes(picture, boxes.on_slice(index), grid.slice_shape[1:])
        place = f", {index + 1} of {grid.slice_shape[0]} from the feet" if grid.is_volume else ""
        tiles.append((picture, case.name + place))
    return tiles


def _write_sheet(path: Path, tiles: list[tuple[Image.Image, str]], found: CaseSet) -> None:
    inputs = [file for case in found.cases if case.is_labelled for file in (*case.scan.files, *case.masks)]
    if path.exists() and any(file.name == path.name and file.samefile(path) for file in inputs):
        raise WeakMedError(f"{path} is part of the data set. Write the contact sheet elsewhere.")
    pictures, captions = zip(*tiles, strict=True)
    legend = [(name, class_colour(channel)) for channel, name in enumerate(found.task.class_names)]
    with atomic_path(path) as temporary:
        tile(pictures, captions, SHEET_COLUMNS, legend).save(temporary, "PNG")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _range(values: Sequence[float] | np.ndarray) -> str:
    low, middle, high = (f"{value:.4g}" for value in np.round(np.percentile(values, [0, 50, 100]), 2))
    return low if low == high else f"{low} to {high} (median {middle})"


def _describe_cases(found: CaseSet) -> list[str]:
    splits = split_cases(found.cases)
    kinds = Counter("drawn" if case.drawn else "masks" if case.masks else "none" for case in found.cases)
    labels = {"drawn": "with drawn boxes", "masks": "with boxes from masks", "none": "without labels"}
    sizes = (
        f"{split} {len(cases):,} ({_count(len({case.patient for case in cases}), 'patient')})"
        for split, cases in splits.items()
    )
    return [
        f"Task     {found.task.name}" + (f" ({found.task.modality})" if found.task.modality else ""),
        "Cases    " + ", ".join(f"{kinds[kind]:,} {label}" for kind, label in labels.items() if kinds[kind]),
        "Split    " + ", ".join(sizes),
    ]


def _describe_grids(cases: list[Case]) -> list[str]:
    grids = [case.scan.grid for case in cases]
    sizes = Counter(describe_shape(grid.slice_shape[1:]) for grid in grids)
    lines = ["Pixels   " + some([f"{size} ({count:,})" for size, count in sizes.most_common()], 4)]
    if grids[0].is_volume:
        spacings = np.array([grid.spacing_mm for grid in grids])
        lines.append(f"Slices   {_range([grid.slice_shape[0] for grid in grids])}")
        lines.append(f"Spacing  in plane {_range(spacings[:, 1:])} mm, between slices {_range(spacings[:, 0])} mm")
    return lines


def _describe_classes(task: Task, results: list[_Seen], sources: set[tuple[int, str]]) -> list[str]:
    unit, noun = ("mm", "Slices") if results[0].case.scan.grid.is_volume else ("pixels", "Images")
    sides = np.concatenate([seen.sides for seen in results])
    slices = np.sum([seen.slices for seen in results], axis=0)
    lines = []
    for channel, item in enumerate(task.classes):
        nesting = [f"inside {item.inside}"] if item.inside else []
        if children := [other.name for other in task.classes if other.inside == item.name]:
            nesting.append(f"includes {' and '.join(children)}")
        lines.append(f"Class {channel + 1}: {item.name}" + (f" ({'; '.join(nesting)})" if nesting else ""))
        if read_from := sorted(source for at, source in sources if at == channel):
            lines.append(f"  From    {some(read_from)}")
        own = sides[sides[:, 0] == channel, 1]
        cases = sum(bool(seen.slices[0, channel]) for seen in results)
        size = f", longer side {_range(own)} {unit}" if len(own) else ""
        lines.append(f"  Boxes   {len(own):,} in {_count(cases, 'case')}{size}")
        boxed, empty, unknown = slices[:, channel]
        lines.append(f"  {noun}  {boxed:,} with boxes, {empty:,} known to be empty, {unknown:,} unknown")
    return lines
