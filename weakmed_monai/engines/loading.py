"""Feed the steps their batches."""

import signal
from collections.abc import Generator
from typing import Any

import torch
from torch.utils.data import DataLoader

from ..data.batches import Batches

WORKERS = {"cpu": 0, "cuda": 4}
GRACE_SECONDS = 60


def load_batches(batches: Batches, done: int, device: torch.device) -> Generator[Any, None, None]:
    """The batches after the first `done`. Closing the generator ends its workers."""
    yield from DataLoader(
        batches,
        batch_size=None,
        sampler=range(done, len(batches)),
        num_workers=WORKERS[device.type],
        worker_init_fn=_outlast_sigterm,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # Or starting it would draw from the generator that dropout uses.
    )


def _outlast_sigterm(_: int) -> None:
    """Schedulers and `torchrun` signal the workers too, and one that died would take the last checkpoint with it."""
    signal.signal(signal.SIGTERM, lambda *_: signal.alarm(GRACE_SECONDS))
