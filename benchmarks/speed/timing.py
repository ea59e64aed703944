"""Time work in processes of its own, so that no side inherits the other's memory, caches or allocator settings."""

import os
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pkgutil import resolve_name
from statistics import median
from typing import Any, NamedTuple

_GB = 1e9 if sys.platform == "darwin" else 1e9 / 1024
"""In the unit of `ru_maxrss`."""
_held = {}


class Timing(NamedTuple):
    wall: float
    cpu: float
    """Of all the process's threads."""
    memory_gb: float
    """The process's peak so far."""
    gpu_gb: float = 0.0
    result: Any = None

    @property
    def seconds(self):
        """The CPU time of one thread hardly depends on what else the machine does. Otherwise only the clock counts."""
        return self.cpu if os.environ.get("OMP_NUM_THREADS") == "1" and not self.gpu_gb else self.wall


def timed(function, *arguments):
    import torch

    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    gpu_gb = 0.0
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        gpu_gb = torch.cuda.max_memory_reserved() / 1e9
    memory_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _GB
    return Timing(time.perf_counter() - wall, time.process_time() - cpu, memory_gb, gpu_gb, result)


def _call(name, arguments):
    return resolve_name(f"{__package__}.{name}")(*arguments)


def _build(name, arguments):
    _held["work"] = _call(name, arguments)


def _time():
    return timed(_held["work"])


def _process():
    return ProcessPoolExecutor(1, get_context("spawn"))


def elsewhere(name, *arguments):
    """Call `module:function` of this package in a new process."""
    with _process() as process:
        return process.submit(_call, name, arguments).result()


@contextmanager
def contender(name, *arguments):
    """`module:function` sets up and returns the work. Each call of what this gives then times that work once."""
    with _process() as process:
        process.submit(_build, name, arguments).result()
        yield lambda: process.submit(_time).result()


def race(sides, rounds):
    """A first run of each side and then the warm ones, in an order that is reversed from round to round."""
    timings = {name: [] for name in sides}
    for number in range(rounds + 1):
        for name in reversed(sides) if number % 2 else sides:
            timings[name].append(sides[name]())
    return timings


def spread(values, digits=2):
    return f"{median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def print_race(timings, units=1):
    """Seconds for each of a round's `units`, and how many times as fast as the baseline each other side is."""
    print_row("", "first s", "warm s", "warm wall s", "GB", "GPU GB", "first ratio", "warm ratio")
    for name, (first, *warm) in timings.items():
        ratios = [theirs.seconds / own.seconds for theirs, own in zip(timings["baseline"], timings[name], strict=True)]
        print_row(
            name,
            f"{first.seconds / units:.3f}",
            spread([timing.seconds / units for timing in warm], 3),
            f"{median(timing.wall for timing in warm) / units:.3f}",
            f"{warm[-1].memory_gb:.2f}",
            f"{warm[-1].gpu_gb:.2f}",
            *((f"{ratios[0]:.2f}", spread(ratios[1:])) if name != "baseline" else ("", "")),
        )


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def time_command(title, *words):
    """Run `python -m WORDS`, and print a row."""
    start = time.perf_counter()
    command = [sys.executable, "-m", *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{title} failed:\n{output}")
    timing = Timing(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / _GB)
    print_row(title, f"{timing.cpu:.2f}", f"{timing.wall:.2f}", f"{timing.memory_gb:.2f}")
    return timing
