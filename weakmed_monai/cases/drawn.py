"""Give each scan the boxes that the annotation files in a folder draw on it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import digits

import numpy as np

from ..boxes import SliceBoxes
from ..errors import WeakMedError
from ..io.annotations.records import BoxFile, Label, Page
from ..io.scan import Scan
from ..tasks import Task
from .case import Split
from .drawn_classes import NameLists, channel_of, with_classes
from .drawn_files import list_files, pages_with_images, read_files, read_list, with_yolo_settled
from .drawn_images import Images, Target, is_slice_picture
from .drawn_known import Evidence, settle
from .drawn_place import Mark, check_size, place_flat, place_world
from .layout import SPLIT_WORDS, is_array_file, locate, stem
from .names import match_class, some

COMPLETE_LIST = "complete.txt"
MAX_BOXES_A_SLICE = 20_000
AGREEMENT_PIXELS = 1.0
"""Two exports of one box may differ by this much, since tools round and count corners in their own ways."""


@dataclass
class Drawn:
    task: Task
    """With the classes of the boxes, if it had none."""
    boxes: dict[Scan, SliceBoxes] = field(default_factory=dict)
    """An image that no file mentions is not here."""
    splits: dict[Scan, Split] = field(default_factory=dict)
    not_cases: set[Scan] = field(default_factory=set)
    """The pictures that `weakmed slices` made of a volume."""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass
class _Sheet:
    """A page that has found its image."""

    file: BoxFile
    page: Page
    target: Target
    split: Split | None
    marks: list[Mark] = field(default_factory=list)

    @property
    def source(self) -> str:
        """Equal for sheets that add up, and different for two accounts of one image."""
        if self.file.one_object:
            return f"the {self.file.format} files"
        return f"{self.file.path} ({self.page.author or self.page.names[0] or self.page.uid})"


def find_drawn(folder: Path, scans: Sequence[Scan], task: Task, *, complete: bool = False) -> Drawn:
    """Read every box file under `folder`. Bad input raises nothing: all of it is listed in `problems`.

    With `complete`, each case that a file mentions is boxed wherever a class is, so all the rest is background.
    `complete.txt` says the same of the cases that it lists.
    """
    drawn, paths = Drawn(task, not_cases=set(filter(is_slice_picture, scans))), list_files(folder)
    found = read_files(paths)
    if not drawn.not_cases and not any(found.values()):
        return drawn
    images = Images(folder, scans)
    _check_slice_pictures(filter(is_slice_picture, scans), images, drawn)
    files = with_yolo_settled(found, images)
    lists = NameLists(paths)
    sheets = [_place(_Sheet(file, *match), lists) for file in files for match in pages_with_images(file, images)]
    for file in files:
        drawn.notes += file.notes
        drawn.problems += file.problems
    if sheets:
        _describe(sheets, paths, images, drawn)
        channels = _match_classes(sheets, drawn)
        declared = set(scans if complete else _declared_complete(paths, images, drawn))
        _gather(sheets, channels, declared, drawn)
        _assign_splits(sheets, paths, images, drawn)
    drawn.problems = [text.encode(errors="backslashreplace").decode() for text in dict.fromkeys(drawn.problems)]
    return drawn


def _check_slice_pictures(pictures: Iterable[Scan], images: Images, drawn: Drawn) -> None:
    for scan in pictures:
        try:
            if target := images.find(scan.path.name, scan.path):
                check_size(scan.grid.shape[::-1], target)
        except WeakMedError as error:
            drawn.problems.append(f"{scan.path.parent}: {error}")


def _place(sheet: _Sheet, lists: NameLists) -> _Sheet:
    file, page, target = sheet.file, sheet.page, sheet.target
    place = "" if file.one_image or file.one_object else f"`{page.uid or page.names[0]}`"
    with file.entry(place):
        check_size(page.size, target)
        for box in page.boxes:
            with file.entry(place):
                sheet.marks.append(place_flat(page, target, lists.name(file, box.label), box.edges))
        for solid in page.world_boxes:
            with file.entry(place):
                label = lists.name(file, _without_case(solid.label, sheet) if file.one_object else solid.label)
                sheet.marks.append(place_world(target.scan, solid)._replace(label=label))
    return sheet


def _without_case(label: Label, sheet: _Sheet) -> str:
    """`liver` for the ROI `case7_liver_2`. Slicer calls a new ROI `R`, which says nothing."""
    cases = "|".join(map(re.escape, (sheet.target.scan.name, stem(sheet.target.scan.path))))
    name = re.sub(rf"^({cases})([-_ .]|$)|[-_ ][0-9]+$", "", str(label), flags=re.IGNORECASE)
    return "" if name in ("R", "ROI") else name


def _describe(sheets: list[_Sheet], paths: list[Path], images: Images, drawn: Drawn) -> None:
    for name in dict.fromkeys(sheet.file.format for sheet in sheets):
        own = [sheet for sheet in sheets if sheet.file.format == name]
        count = sum(mark.box is not None for sheet in own for mark in sheet.marks)
        sources = some(list(dict.fromkeys(sheet.file.path for sheet in own)), 3)
        cases = {sheet.target.scan for sheet in own}
        drawn.notes.append(f"Read {count} boxes on {len(cases)} images as {name}, from {sources}.")
    if turned := sorted({sheet.target.scan.name for sheet in sheets if sheet.target.scan.exif_orientation != 1}):
        drawn.notes.append(f"{some(turned)}: boxes are read on the upright picture, after its EXIF rotation.")
    if count := sum(mark.box is None for sheet in sheets for mark in sheet.marks):
        drawn.notes.append(f"{count} marks, such as points and lines, give no box. Their class is unknown there.")
    if any(is_array_file(path) and locate(images.parts(path)[:-1], stem(path)).is_mask for path in paths):
        drawn.notes.append(
            "The folder has both masks and box files. A case that has both is trained on the boxes, and its masks "
            "serve only for scoring. To train on boxes cut from the masks, move the box files out of the folder."
        )


def _match_classes(sheets: list[_Sheet], drawn: Drawn) -> dict[Label, int | None]:
    """The channel of each label. A point or line of a class that has no channel is no problem, and is left out."""
    origins: dict[Label, Path] = {}
    for sheet in sheets:
        for mark in sorted(sheet.marks, key=lambda mark: mark.box is None):
            origins.setdefault(mark.label, sheet.file.path)
    boxed = Counter(mark.label for sheet in sheets for mark in sheet.marks if mark.box)
    channels: dict[Label, int | None] = {}
    try:
        drawn.task = with_classes(drawn.task, boxed)
    except WeakMedError as error:
        drawn.problems.append(str(error))
    for label, origin in origins.items() if drawn.task.classes else ():
        try:
            channels[label] = channel_of(label, drawn.task, origin, is_only_label=len(boxed) == 1 and label in boxed)
        except WeakMedError as error:
            drawn.problems += [str(error)] if label in boxed else []
    names = drawn.task.class_names
    mapping = [
        f"`{label}` is {'left out' if channel is None else names[channel]} ({boxed[label]} boxes)"
        for label, channel in channels.items()
    ]
    if mapping:
        drawn.notes.append(f"Classes of the boxes: {some(sorted(mapping), 30).replace('``', 'no name')}.")
    return channels


def _declared_complete(paths: list[Path], images: Images, drawn: Drawn) -> list[Scan]:
    declared = []
    for path in (path for path in paths if path.name.lower() == COMPLETE_LIST and path.is_file()):
        listing = BoxFile(path, "a list")
        with listing.entry():
            for name in read_list(path):
                with listing.entry():
                    if (target := images.find(name, path)) is None:
                        raise WeakMedError(f"no case is called `{name}`. Give one name a line.")
                    declared.append(target.scan)
        drawn.problems += listing.problems
    return declared


def _gather(sheets: list[_Sheet], channels: dict[Label, int | None], declared: set[Scan], drawn: Drawn) -> None:
    by_scan: dict[Scan, list[_Sheet]] = defaultdict(list)
    for sheet in sheets:
        by_scan[sheet.target.scan].append(sheet)
    cases = {scan: _evidence(own, channels, drawn) for scan, own in by_scan.items()}
    in_use = np.zeros(len(drawn.task.classes), bool)
    in_use[[int(row[5]) for evidence in cases.values() for row in evidence.rows]] = True
    if not drawn.task.classes:
        return
    files = {sheet.file.path: sheet.file for sheet in sheets}
    offered = {path: _offered(file, drawn.task) for path, file in files.items()}
    for scan, evidence in cases.items():
        if evidence.rows or evidence.is_empty or scan in declared:
            sought = np.any([offered[sheet.file.path] for sheet in by_scan[scan]], axis=0)
            if in_use.any():  # A set of negatives alone is empty of everything.
                sought &= in_use
            drawn.boxes[scan] = settle(evidence, scan.grid, drawn.task, sought, complete=scan in declared)
    _describe_unboxed(cases, in_use, declared, drawn)


def _offered(file: BoxFile, task: Task) -> list[bool]:
    """The classes that the tool let its user draw, or all where the file does not list them."""
    listed = {match_class(spelling, task) for name in file.offered for spelling in (name, name.rstrip(digits))}
    return [not file.offered or channel in listed for channel in range(len(task.classes))]


def _evidence(sheets: list[_Sheet], channels: dict[Label, int | None], drawn: Drawn) -> Evidence:
    """Join the sheets of one case. Where several describe one slice, they must agree."""
    scan = sheets[0].target.scan
    evidence = Evidence(every=min(sheet.target.every for sheet in sheets))
    accounts: dict[int, dict[str, set[tuple[float, ...]]]] = defaultdict(lambda: defaultdict(set))
    empty = []
    for sheet in sheets:
        page, target = sheet.page, sheet.target
        is_whole = not scan.grid.is_volume or (target == Target(scan) and page.slices is None)
        if page.reviewed and is_whole and not (page.boxes or page.world_boxes):
            empty.append(sheet)
        for mark in sheet.marks:
            channel = channels.get(mark.label)
            if channel is None:
                evidence.is_empty |= is_whole and mark.box is not None
            elif mark.box:
                accounts[mark.slice][sheet.source].add((channel, *mark.box))
            else:
                evidence.unboxed.add((mark.slice, channel))
    for index, sources in accounts.items():
        (first, boxes), *others = sources.items()
        evidence.rows += [(index, *box[1:], box[0]) for box in boxes]
        rivals = [source for source, other in others if not _agree(boxes, other)]
        rivals += [sheet.source for sheet in empty if sheet.source not in sources and not sheet.file.problems]
        where = f"slice {index} of {scan.path}" if scan.grid.is_volume else scan.path
        if rivals:
            drawn.problems.append(f"{first} and {rivals[0]} give {where} different boxes. Keep one of the two.")
        if len(boxes) > MAX_BOXES_A_SLICE:
            drawn.problems.append(f"{first} gives {where} over {MAX_BOXES_A_SLICE:,} boxes, the limit. Cut it up.")
            return Evidence()
    evidence.is_empty = (evidence.is_empty or bool(empty)) and not evidence.unboxed
    return evidence


def _agree(first: set[tuple[float, ...]], second: set[tuple[float, ...]]) -> bool:
    if first == second or len(first) != len(second):
        return first == second
    differences = np.abs(np.array(sorted(first)) - np.array(sorted(second)))
    return not differences[:, 0].any() and bool(differences.max() <= AGREEMENT_PIXELS)


def _describe_unboxed(cases: dict[Scan, Evidence], in_use: np.ndarray, declared: set[Scan], drawn: Drawn) -> None:
    declare = f"If they are finished, list them in {COMPLETE_LIST}."
    if empty := [scan.name for scan, boxes in drawn.boxes.items() if not len(boxes.rows)]:
        drawn.notes.append(f"These images have no boxes, and are trained as background: {some(empty)}.")
    if unseen := [scan.name for scan in cases if scan not in drawn.boxes]:
        drawn.notes.append(
            f"These images are listed with no boxes and no sign that anyone checked them, so they are unlabelled: "
            f"{some(unseen)}. {declare}"
        )
    unused = [name for name, used in zip(drawn.task.class_names, in_use, strict=True) if not used]
    if unused and in_use.any() and not declared >= cases.keys():
        drawn.notes.append(f"No file has a box of {some(unused)}, so nothing is taught about that.")
    volumes = [boxes for scan, boxes in drawn.boxes.items() if scan.grid.is_volume and not boxes.known.all()]
    if volumes:
        known, boxed = (
            np.concatenate(part) for part in zip(*((b.known, b.counts() > 0) for b in volumes), strict=True)
        )
        counts = zip((known & boxed).sum(0), (known & ~boxed).sum(0), (~known).sum(0), strict=True)
        said = [
            f"{name} is boxed on {yes} slices, absent from {no} and unknown on {unknown}"
            for name, (yes, no, unknown) in zip(drawn.task.class_names, counts, strict=True)
        ]
        drawn.notes.append(f"In {len(volumes)} volumes that may be boxed in part, {some(said, 10)}. {declare}")


def _assign_splits(sheets: list[_Sheet], paths: list[Path], images: Images, drawn: Drawn) -> None:
    said: dict[Scan, dict[Split, Path]] = defaultdict(dict)
    for sheet in sheets:
        if sheet.split and (sheet.marks or not sheet.target.scan.grid.is_volume or sheet.target.slice is None):
            said[sheet.target.scan].setdefault(sheet.split, sheet.file.path)
    # YOLO and Pascal VOC list the images of each split. VOC has more lists, for other challenges, beside `Main`.
    lists = [path for path in paths if path.suffix == ".txt" and path.stem.lower() in SPLIT_WORDS and path.is_file()]
    for path in (path for path in lists if path.parent.parent.name != "ImageSets" or path.parent.name == "Main"):
        listing, split = BoxFile(path, "a list"), SPLIT_WORDS[path.stem.lower()]
        with listing.entry():
            for name in read_list(path):
                with listing.entry():
                    if target := images.find(name, path, split):
                        said[target.scan].setdefault(split, path)
        drawn.problems += listing.problems
    for scan, splits in said.items():
        if len(splits) == 1:
            drawn.splits[scan] = next(iter(splits))
    torn = {scan: splits for scan, splits in said.items() if len(splits) > 1}
    sliced = {sheet.target.scan for sheet in sheets if sheet.target.slice is not None}
    for scan in (scan for scan in torn if scan not in sliced):
        found = " and ".join(f"{split} by {path}" for split, path in torn[scan].items())
        drawn.problems.append(f"{scan.path} is put in two splits, {found}. Keep it in one.")
    if names := [scan.name for scan in torn if scan in sliced]:
        drawn.notes.append(f"The tool split the slices of {some(names)}. That is set aside, to split by patient.")
