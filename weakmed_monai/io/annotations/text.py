"""Annotation files as text."""

import json
from collections.abc import Iterator
from pathlib import Path

from ...errors import WeakMedError
from ...limits import MAX_ANNOTATION_BYTES


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32. Other bytes are harmless in a column that is not read, and refused in a name."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_ANNOTATION_BYTES:
        raise WeakMedError(
            f"{path} has {size / 2**20:,.0f} MiB, and a box file may have {MAX_ANNOTATION_BYTES // 2**20} MiB. "
            "Split it, or export it without masks and pictures."
        )
    return path.read_bytes()


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def lines_of(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are neither blank nor `#` comments, each with its number."""
    for place, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield place, line.strip()
