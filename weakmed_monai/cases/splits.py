"""Which cases are for training, validation and testing. A patient is only ever in one."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import WeakMedError, reading
from ..io.annotations.table import find_table
from ..io.annotations.text import read_text
from .case import Case, CaseSet, Split
from .layout import SPLIT_WORDS, stem
from .names import some

_KNOWN = ("id", "split", "")
_REMEDY = "Save it as a CSV with the columns id, patient and split."


def split_cases(cases: Sequence[Case], *, validation_fraction: float = 0.2) -> dict[Split, list[Case]]:
    """Split the labelled cases, keeping their order.

    Cases marked `test` or `val` stay so. Where none is marked `val`, validation takes whole patients from the rest,
    chosen by a hash of their ids and by nothing else. A single patient is never split, and leaves it empty.
    """
    labelled = [case for case in cases if case.is_labelled]
    patients = {case.patient for case in labelled if case.split != "test"}
    held_out: set[str] = set()
    if validation_fraction > 0 and not any(case.split == "val" for case in labelled):
        count = min(max(round(len(patients) * validation_fraction), 1), len(patients) - 1)
        held_out = set(sorted(patients, key=lambda name: hashlib.sha256(ascii(name).encode()).digest())[:count])
    splits: dict[Split, list[Case]] = {"train": [], "val": [], "test": []}
    for case in labelled:
        splits["val" if case.patient in held_out and case.split != "test" else case.split or "train"].append(case)
    return splits


def in_two_splits(splits: dict[Split, list[Case]], key: Callable[[Case], object]) -> list[str]:
    """`a (train) and b (test)` for each value of `key`, other than None, that two splits share."""
    groups: dict[object, dict[Split, str]] = defaultdict(dict)
    for split, cases in splits.items():
        for case in cases:
            groups[key(case)].setdefault(split, case.name)
    groups.pop(None, None)
    shared = [group for group in groups.values() if len(group) > 1]
    return [" and ".join(f"{name} ({split})" for split, name in group.items()) for group in shared]


def apply_splits_file(path: Path, case_set: CaseSet) -> None:
    """Give the cases the patients and splits that the table lists."""
    positions: dict[str, list[int]] = defaultdict(list)
    for position, case in enumerate(case_set.cases):
        positions[_loose(case.name)].append(position)
    exact = {case.name: [position] for position, case in enumerate(case_set.cases)}
    listed: dict[int, tuple[str, Split | None]] = {}
    spellings: dict[str, str] = {}
    strangers = []
    for line, name, patient, word in _read_rows(path):
        found = exact.get(name) or positions.get(_loose(name), [])
        patient = spellings.setdefault(patient.casefold(), patient)
        said = (patient, SPLIT_WORDS.get(word.casefold()))
        if word and said[1] is None:
            case_set.problems.append(f"{path}, line {line}: the split is `{word}`. Use train, val or test.")
        if len(found) != 1:
            strangers.append(name or f"line {line}")
        elif listed.setdefault(found[0], said) != said:
            case_set.problems.append(f"{path}, line {line}: `{name}` is listed twice, differently. Keep one row.")
    for position, (patient, split) in listed.items():
        case = case_set.cases[position]
        case_set.cases[position] = replace(case, patient=patient or case.patient, split=split or case.split)
    unlisted = [case.name for at, case in enumerate(case_set.cases) if case.is_labelled and at not in listed]
    if strangers and unlisted:
        case_set.problems.append(
            f"{path} lists {some(strangers)}, which no case is called, and leaves out {some(unlisted)}. "
            "Give each case a row whose id is its name."
        )
    elif strangers:
        case_set.notes.append(f"{path} lists cases that are not in the folder: {some(strangers)}.")
    elif unlisted:
        case_set.notes.append(f"{path} leaves out {some(unlisted)}, which keep the split of their folder, if any.")


def _loose(name: str) -> str:
    """An id may be typed with its suffix or in another case, and a spreadsheet drops the zeros of `007`."""
    name = stem(Path(name)).casefold()
    return name.lstrip("0") if name.isdecimal() else name


def _read_rows(path: Path) -> list[tuple[int, str, str, str]]:
    """The line number, id, patient and split of each row under the header."""
    with reading(path, "a table of splits", _REMEDY):
        table = find_table(read_text(path), lambda columns: {"id", "split"} <= set(columns))
        if table is None:
            raise ValueError("no line has the headings id and split")
        if "patient" not in table.columns and (others := [name for name in table.columns if name not in _KNOWN]):
            raise ValueError(f"it has the column `{others[0]}`, and none called `patient`")
        rows = []
        for line, cells in table.rows():
            try:
                row = table.named(cells)
            except WeakMedError as error:
                raise WeakMedError(f"{path}, line {line}: {error}") from None
            rows.append((line, row["id"], row.get("patient", ""), row["split"]))
        if not rows:
            raise ValueError("it has no rows under its headings")
        return rows
