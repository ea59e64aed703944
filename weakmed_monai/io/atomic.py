"""Write a file so that it is either whole or as it was before."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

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
