"""Keep a run's folder: claim it, record what is trained, and save checkpoints that a later process can go on from."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from .. import __version__
from ..data.prepare import TrainingData
from ..errors import WeakMedError
from ..runs import FORMAT_VERSION, Run, load_checkpoint
from ..settings import Settings
from .step import TrainingStep

CACHE = ".slices"
FREE_ON_RESUME = {"dataset_dir", "output_dir", "resume", "save_every", "cache_dir", "cuda_graph", "encoder_weights"}
"""Settings that do not change what a resumed run learns. The data is compared by its content."""


def refuse_used_folder(settings: Settings) -> None:
    """An existing run is never overwritten, and no other files are mixed into a new one."""
    folder = settings.output_dir
    if Run(folder).exists:
        if not settings.resume:
            raise WeakMedError(f"{folder} already holds a run. Choose another output folder, or go on with `--resume`.")
    elif folder.is_file() or (folder.is_dir() and any(path.name[0] != "." for path in folder.iterdir())):
        raise WeakMedError(f"{folder} exists and is not an empty folder. Choose a new output folder.")


class Recorder:
    """`parts` are the resolved configs of the network, the loss and the optimiser, which a user may have swapped."""

    def __init__(self, data: TrainingData, step: TrainingStep, parts: dict[str, Any]) -> None:
        self.data = data
        self.step = step
        self.parts = parts
        self.run = Run(data.settings.output_dir)
        self.history: dict[str, Any] = {"loss": [], "box_iou": [], "chosen_step": None}

    @property
    def cache_folder(self) -> Path:
        return self.data.settings.cache_dir or self.run.folder / CACHE

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Hold the folder against other processes. The slices go when it is let go, since they are patients' images."""
        folder = self.run.folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise WeakMedError(f"Another process is training in {folder}. Wait, or choose another folder.") from None
        except OSError as error:
            raise WeakMedError(f"{folder} cannot be written ({error.strerror}). Choose another folder.") from error
        with lock:
            refuse_used_folder(self.data.settings)
            for leftover in folder.glob(".part-*"):
                leftover.unlink()
            try:
                yield
            finally:
                shutil.rmtree(folder / CACHE, ignore_errors=True)

    def restore(self) -> int:
        """Load the last checkpoint, if there is one, and return how many steps are done."""
        if not (self.run.folder / "settings.json").exists():
            return 0
        self._refuse_changes()
        if not (self.run.folder / "resume.pt").exists():
            return 0
        state = load_checkpoint(self.run.folder / "resume.pt")
        self.step.load_state_dict(state)
        self.history = state["history"]
        torch.set_rng_state(state["rng"])
        if self.step.device.type == "cuda" and state["cuda_rng"] is not None:
            torch.cuda.set_rng_state(state["cuda_rng"], self.step.device)
        return int(state["steps"])

    def _refuse_changes(self) -> None:
        recorded = Run.open(self.run.folder).read("run")
        before = self.run.read("settings") | recorded
        now = self.data.settings.model_dump(mode="json") | self.parts
        changed = [key for key in now if key not in FREE_ON_RESUME and before.get(key, now[key]) != now[key]]
        if changed:
            differences = "; ".join(f"`{key}` was {before[key]!r} and is now {now[key]!r}" for key in changed[:3])
            raise WeakMedError(f"{self.run.folder} cannot be resumed: {differences}. Repeat the first command.")
        if recorded["data_digest"] != self.data.digest:
            raise WeakMedError(
                f"{self.run.folder} cannot be resumed: the images, boxes or split in {self.data.settings.dataset_dir} "
                "are not those it was started on. Restore them, or start a new run."
            )

    def begin(self) -> None:
        """`run.json` comes first: from then on the folder is a run that can be resumed."""
        about = {"format_version": FORMAT_VERSION, "version": __version__, "data_digest": self.data.digest}
        self.run.write("run", about | self.parts)
        self.run.write("settings", self.data.settings.model_dump(mode="json"))
        self.run.write("split", self.data.split)
        seen = {split: [survey.fingerprint for survey in surveys] for split, surveys in self.data.surveys.items()}
        self.run.write("fingerprints", seen)
        self.run.write("plan", self.data.plan.model_dump(mode="json"))
        self.run.write("history", self.history)

    def save_model(self, steps: int, thresholds: tuple[float, ...]) -> None:
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.step.network.state_dict().items()}
        self.run.save("model", weights)
        self.run.write("plan", self.data.plan.model_dump(mode="json") | {"thresholds": thresholds})
        self.history["chosen_step"] = steps
        self.run.write("history", self.history)

    def save_progress(self, steps: int) -> None:
        cuda_rng = torch.cuda.get_rng_state(self.step.device) if self.step.device.type == "cuda" else None
        state = {"steps": steps, "history": self.history, "rng": torch.get_rng_state(), "cuda_rng": cuda_rng}
        self.run.write("history", self.history)
        self.run.save("resume", self.step.state_dict() | state)
