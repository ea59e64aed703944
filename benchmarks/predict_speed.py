"""Time and memory of `weakmed predict` on large CTs: `python benchmarks/predict_speed.py RUN SCAN`.

SCAN is stretched to 512x512 pixels and to each number of slices, with noise so that it compresses like a real scan.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from weakmed_monai.io import open_scan, read_voxels
from weakmed_monai.io.nifti import write_nifti

SIDE = 512
JOBS = ((300, 1), (300, 4), (1500, 1))
"""Slices in a scan, and scans in a call."""


def write_stretched(source: Path, count: int, path: Path) -> None:
    scan, rng = open_scan(source), np.random.default_rng(0)
    slices = scan.grid.to_slices(read_voxels(scan))[0]
    shape = (count, SIDE, SIDE)
    stretched = slices[np.ix_(*(np.arange(new) * old // new for new, old in zip(shape, slices.shape, strict=True)))]
    stretched = stretched.astype(np.int16, copy=False)
    for plane in stretched:
        plane += rng.integers(-15, 16, plane.shape, np.int16)
    step, row, column = np.multiply(scan.grid.spacing_mm, slices.shape) / shape
    write_nifti(stretched.T, np.diag([-column, -row, step, 1]), path)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("scan", type=Path)
    arguments = parser.parse_args()
    for count, copies in JOBS:
        with TemporaryDirectory() as temporary:
            paths = [Path(temporary, f"{number}.nii.gz") for number in range(copies)]
            with ProcessPoolExecutor(1) as pool:  # A child's peak memory starts from its parent's.
                pool.submit(write_stretched, arguments.scan, count, paths[0]).result()
            for path in paths[1:]:
                path.hardlink_to(paths[0])
            command = [sys.executable, "-m", "weakmed_monai", "predict", arguments.run, *paths]
            start = time.perf_counter()
            child = subprocess.Popen([*command, "--output", Path(temporary, "out")], stderr=subprocess.PIPE, text=True)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(child.stderr and child.stderr.read())
            print(
                f"{copies} of {SIDE}x{SIDE}x{count}: {time.perf_counter() - start:.1f} s, "
                f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss * 1024 / 1e9:.2f} GB at most"
            )


if __name__ == "__main__":
    main()
