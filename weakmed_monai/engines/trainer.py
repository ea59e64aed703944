"""The training loop: an Ignite engine round `TrainingStep`."""

import logging
import math
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ..data.batches import Batches
from ..data.prepare import TrainingData
from ..errors import WeakMedError
from ..losses.objective import BoxLoss
from ..networks.devices import default_device, keep_freed_memory
from .graphs import GraphedStep
from .recorder import Recorder
from .start import load_starting_weights
from .step import TrainingStep
from .validation import BoxEvaluator

logger = logging.getLogger(__name__)

LOG_EVERY = 10
"""The loss is read only this often, and before anything is saved, since reading it makes the host wait for a GPU."""
LOADER_WORKERS = 4


class BoxTrainer(Trainer):
    """Trains `network` on `data`, and keeps the run's folder. `state.iteration` is the number of steps done.

    `parts` has the resolved configs `network_def`, from which the network is rebuilt later, `loss` and `optimizer`.
    """

    def __init__(
        self,
        data: TrainingData,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: BoxLoss,
        parts: dict[str, Any],
        handlers: list[Any] | None = None,
    ) -> None:
        settings, device = data.settings, default_device()
        super().__init__(device, 1, [], epoch_length=settings.max_steps, handlers=handlers, decollate=False)
        self.logger.setLevel(logging.CRITICAL)  # Ignite would print an error that the caller is about to explain.
        self.data = data
        self.settings = settings
        self.network = network
        self.step = TrainingStep(network, optimizer, loss, settings, device)
        self.update = GraphedStep(self.step) if device.type == "cuda" and settings.cuda_graph else self.step
        self.recorder = Recorder(data, self.step, parts)
        self.validation_steps = set(np.linspace(settings.max_steps, settings.max_steps / 2, settings.validations))
        self.validation_steps = {math.ceil(step) for step in self.validation_steps}
        self.evaluator: BoxEvaluator | None = None
        self.losses: list[Tensor] = []
        self.stopping = False
        self.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)

    def _iteration(self, engine: Trainer, batchdata: Any) -> dict[str, Tensor]:
        self.losses.append(self.update(*batchdata))
        return {"loss": self.losses[-1]}

    def run(self) -> None:
        settings = self.settings
        with self.recorder.claim():
            done = self.recorder.restore()
            if done == settings.max_steps:
                logger.info("%s has already finished.", settings.output_dir)
                return
            if not done:
                load_starting_weights(self.step, self.data)
            self._load_data(done)
            if not done:
                self.recorder.begin()
                torch.manual_seed(settings.seed)
            logger.info(
                "Training steps %d to %d on the %s, with the %s recipe and the %s profile: %d crops of %d px a step.",
                *(done + 1, settings.max_steps, self.state.device.type.upper(), settings.recipe),
                *(settings.profile.upper(), settings.batch_size, settings.image_size),
            )
            self.state.iteration = done
            self.network.train()
            keep_freed_memory()
            with (
                SummaryWriter(settings.output_dir / "tensorboard", purge_step=done + 1) as self.curves,
                tqdm(initial=done, total=settings.max_steps, unit="step", mininterval=1) as self.bar,
                self._stopping_on_sigterm(),
            ):
                try:
                    super().run()
                except (RuntimeError, MemoryError) as error:
                    # On a CPU, torch has no exception of its own for this.
                    if not isinstance(error, torch.OutOfMemoryError | MemoryError) and "allocate" not in str(error):
                        raise
                    raise WeakMedError(
                        f"Memory ran out at step {self.state.iteration}. Free some and `--resume`, or start a run "
                        "with a smaller `--batch-size` or `--image-size`."
                    ) from error
        logger.info("The model of step %d is in %s.", self.recorder.history["chosen_step"], settings.output_dir)

    def _load_data(self, done: int) -> None:
        data, device = self.data, self.state.device
        train, val = (data.cache(split, self.recorder.cache_folder) for split in ("train", "val"))
        self.data_loader = DataLoader(
            Batches(train, data.plan, self.settings),
            batch_size=None,
            sampler=range(done, self.settings.max_steps),
            num_workers=LOADER_WORKERS if device.type == "cuda" else 0,
            pin_memory=device.type == "cuda",
            generator=torch.Generator(),  # Or starting it would draw from the generator that dropout uses.
        )
        if any(len(case.boxes.rows) for case in val):
            self.evaluator = BoxEvaluator(self.network, val, data.plan, self.settings.profile, device)
        else:
            logger.warning("No validation case has a box, so the last step's weights are kept.")

    def _after_step(self) -> None:
        steps, stopping = self.state.iteration, self.stopping
        validating = steps in self.validation_steps
        saving = stopping or steps % self.settings.save_every == 0 or steps == self.settings.max_steps
        self.bar.update()
        if validating or saving or steps % LOG_EVERY == 0:
            self._log_loss(steps)
        if validating:
            self._validate(steps)
        if saving:
            self.recorder.save_progress(steps)
        if stopping and steps < self.settings.max_steps:
            raise WeakMedError(f"Training was told to stop, and saved step {steps}. Go on with `--resume`.")

    def _log_loss(self, steps: int) -> None:
        losses = torch.stack(self.losses).tolist()
        self.losses.clear()
        for step, loss in enumerate(losses, steps - len(losses) + 1):
            if not math.isfinite(loss):
                raise WeakMedError(
                    f"The loss is {loss} at step {step}, so training stopped and nothing from then on was saved. "
                    "Start a run with a lower `--learning-rate`."
                )
        self._record("loss", steps, sum(losses) / len(losses))

    def _validate(self, steps: int) -> None:
        if self.evaluator is None:
            self.recorder.save_model(steps, ())
            return
        self.evaluator.run()
        metrics = self.evaluator.state.metrics
        self._record("box_iou", steps, metrics["box_iou"])
        if metrics["box_iou"] == max(score for _, score in self.recorder.history["box_iou"]):
            self.recorder.save_model(steps, metrics["thresholds"])

    def _record(self, name: str, steps: int, value: float) -> None:
        history = self.recorder.history
        history[name].append([steps, value])
        self.curves.add_scalar(name, value, steps)
        self.bar.set_postfix({key: f"{history[key][-1][1]:.3f}" for key in ("loss", "box_iou") if history[key]}, False)

    @contextmanager
    def _stopping_on_sigterm(self) -> Iterator[None]:
        """A scheduler's SIGTERM lets the step finish and be saved. Only the main thread can listen for it."""
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)
