"""Replay the training step as a CUDA graph, which spares the launch of its thousands of kernels."""

import logging
import warnings
from collections import Counter

import torch
from torch import Tensor

from ..losses.batch import Batch
from .step import TrainingStep

logger = logging.getLogger(__name__)

WARM_UP_STEPS = 3


class GraphedStep:
    """Takes host batches. Each pair of view sizes first runs as ordinary steps, and is then captured once.

    Capturing trains nothing, so the weights follow those of an eager run.
    """

    def __init__(self, step: TrainingStep) -> None:
        self.step = step
        self.inputs: Batch | None = None
        self.loss = torch.zeros((), device=step.device)
        self.graphs: dict[tuple[int, ...], torch.cuda.CUDAGraph] = {}
        self.warm_ups: Counter[tuple[int, ...]] = Counter()
        self.capturable = True
        self.stream = torch.cuda.Stream(step.device)
        # No tensor outlives a step, so the graphs can share their memory and be replayed in any order.
        self.pool = torch.cuda.graph_pool_handle()

    def __call__(self, batch: Batch, sizes: tuple[int, ...]) -> Tensor:
        if self.inputs is None:
            self.inputs = batch.to(self.step.device)
        for static, fresh in zip(self.inputs, batch, strict=True):
            static.copy_(fresh, non_blocking=True)
        if self.capturable and sizes not in self.graphs and self.warm_ups[sizes] == WARM_UP_STEPS:
            self._capture(sizes)
        if sizes in self.graphs:
            self.graphs[sizes].replay()
        elif self.capturable:
            self._warm_up(sizes)
        else:
            self._run(sizes)
        return self.loss.clone()

    def _run(self, sizes: tuple[int, ...]) -> None:
        assert self.inputs is not None
        self.loss.copy_(self.step(self.inputs, sizes))

    def _warm_up(self, sizes: tuple[int, ...]) -> None:
        """An ordinary step on the stream of the capture. The last one also listens for waits on the host."""
        self.warm_ups[sizes] += 1
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn" if self.warm_ups[sizes] == WARM_UP_STEPS else "default")
            try:
                self._run(sizes)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.current_stream().wait_stream(self.stream)
        if any("called a synchronizing" in str(warning.message) for warning in caught):
            self._give_up("a part of it waits on the host")

    def _capture(self, sizes: tuple[int, ...]) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # The loader's thread pins memory meanwhile, which only the thread-local mode allows.
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                self._run(sizes)
        except RuntimeError as error:
            self.step.optimizer.zero_grad()
            self._give_up(str(error).splitlines()[0])
        else:
            self.graphs[sizes] = graph

    def _give_up(self, reason: str) -> None:
        self.capturable = False
        logger.warning("The step cannot be captured as a CUDA graph (%s), and runs eagerly.", reason)
