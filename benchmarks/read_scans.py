"""Time and memory of reading scans and writing masks: `python -m benchmarks.read_scans FOLDER`.

FOLDER is filled with about 2 GB of generated files. Each step runs in a fresh process, and reports CPU seconds.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image

from tests.scan_files import AFFINE, TASK, write_dicom, write_nifti
from weakmed_monai import io

SHAPE = (512, 512, 1500)


def generate(folder):
    rng = np.random.default_rng(0)
    body = ((np.indices(SHAPE[:2]) - 256) ** 2).sum(axis=0) < 200**2
    planes = np.where(body, rng.normal(40, 15, (10, *body.shape)), -1000).astype(np.int16)
    voxels = np.tile(planes, (SHAPE[2] // 10, 1, 1)).T
    write_nifti(voxels, AFFINE, folder, "ct.nii.gz")
    write_dicom(voxels, AFFINE, folder, "ct")
    write_dicom(voxels[:, :, :150], AFFINE, folder, "short")
    for count in (1000, 10000):
        (folder / str(count)).mkdir()
        for number in range(count):
            Image.new("L", (64, 48)).save(folder / str(count) / f"{number}.png")


def measure(function, path):
    arguments = [path] if function in ("open_scan", "nibabel") else [io.open_scan(path)]
    if function.startswith("write"):
        labels = np.zeros(SHAPE, np.uint8, order="F")
        radii = np.sqrt(((np.indices(SHAPE[:2]) - 200) ** 2).sum(axis=0))
        labels[:, :, 600:900] = (np.uint8(radii < 110) + (radii < 20))[..., None]
        where = [path.parent / "out"] if function == "write_mask" else [TASK, path.parent / "out/mask.dcm"]
        arguments = [labels, *arguments, *where]
    special = {"nibabel": lambda path: np.asarray(nib.load(path).dataobj), "open_scan": lambda x: io.find_scans([x])}
    start = time.process_time()
    (special.get(function) or getattr(io, function))(*arguments)
    seconds = time.process_time() - start
    return f"{function} {path.name}: {seconds:.2f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


if __name__ == "__main__":
    root = Path(sys.argv[1])
    steps = [("open_scan", name) for name in ("1000", "10000", "short", "ct")]
    steps += [("nibabel", "ct.nii.gz"), ("read_voxels", "ct.nii.gz"), ("read_voxels", "ct")]
    steps += [(function, "ct") for function in ("write_mask", "write_seg", "write_rtstruct")]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        if not root.exists():
            pool.submit(generate, root).result()
        for function, name in steps:
            print(pool.submit(measure, function, root / name).result(), flush=True)
