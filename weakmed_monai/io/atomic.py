"""Write a file so that it is either whole or as it was before."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from ..errors import WeakMedError


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Give a hidden path beside `path`, with the same suffix, that takes its place when the block succeeds.

    Missing folders are made.
    """
    temporary = path.with_name(f".part-{token_hex(6)}-{path.name[-40:]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise WeakMedError(
            f"{path} cannot be written ({error.strerror or error}). Free some space, or choose another folder."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def refuse_full_folder(folder: Path) -> None:
    """Hidden files do not count."""
    if folder.exists() and (not folder.is_dir() or any(path.name[0] != "." for path in folder.iterdir())):
        raise WeakMedError(f"{folder} exists and is not an empty folder. Choose a new output folder.")


@contextmanager
def staged_folder(folder: Path, last: str) -> Iterator[Path]:
    """Yield a hidden folder, whose content moves into `folder` on success. `last` arrives once the rest is there."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".part-", dir=folder) as temporary:
        yield Path(temporary)
        for part in sorted(Path(temporary).iterdir(), key=lambda part: part.name == last):
            part.rename(folder / part.name)
