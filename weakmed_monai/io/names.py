"""What each scan, and so each output, is called."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from os.path import abspath, commonpath
from pathlib import Path

from .scan import Scan

_SUFFIX = re.compile(r"(?<=.)\.(nii\.gz|[a-z][a-z0-9]{1,4})$", re.IGNORECASE)
"""The last part of a file that is named by its UID is no suffix."""

_PACS_FOLDER = re.compile(r"DICOM|(PA|PAT|ST|STD|STU|SE|SER|SR)\d+")
"""Every export of a PACS has folders of these names, so they tell no series from another."""


def file_name(path: Path) -> str:
    """The stem, or the folder for KiTS, where every image has the same stem."""
    stem = _SUFFIX.sub("", path.name)
    return (_absolute(path).parent.name or stem) if stem == "imaging" else stem


def folder_name(folder: Path) -> str:
    """`liver` for `liver/`, and `disc7_DICOM_ST0_SE2` for `disc7/DICOM/ST0/SE2/`."""
    parts: list[str] = []
    for part in reversed(_absolute(folder).parts[1:]):
        parts.insert(0, part)
        if not _PACS_FOLDER.fullmatch(part):
            break
    return "_".join(parts) or "series"


def with_unique_names(scans: list[Scan]) -> list[Scan]:
    """Tell namesakes apart by the folders in which they differ, then by suffix, and at last by a number."""
    namesakes = defaultdict(list)
    for scan in scans:
        namesakes[scan.name.casefold()].append(scan)
    taken = {name for name, group in namesakes.items() if len(group) == 1}
    counts: Counter[str] = Counter()
    renamed = {}
    for group in (group for group in namesakes.values() if len(group) > 1):
        for scan, wanted in zip(group, _longer_names(group), strict=True):
            name = wanted
            while name.casefold() in taken:
                counts[wanted.casefold()] += 1
                name = f"{wanted}_{counts[wanted.casefold()] + 1}"
            taken.add(name.casefold())
            renamed[scan] = replace(scan, name=name)
    return [renamed.get(scan, scan) for scan in scans]


def _longer_names(group: list[Scan]) -> list[str]:
    folders = [_absolute(scan.path).parent for scan in group]
    root = commonpath(folders)
    parts = [folder.relative_to(root).parts for folder in folders]
    shared = set(parts[0]).intersection(*parts)
    neighbours = Counter(folders)
    names = []
    for scan, folder, own in zip(group, folders, parts, strict=True):
        suffix = _SUFFIX.search(scan.path.name) if neighbours[folder] > 1 and len(scan.files) == 1 else None
        words = [*(part for part in own if part not in shared), scan.name, *(suffix[1].split(".") if suffix else ())]
        names.append("_".join(words))
    return names


def _absolute(path: Path) -> Path:
    return Path(abspath(path))  # noqa: PTH100 - `resolve` would name a linked file after its target.
