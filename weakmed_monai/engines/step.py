"""One training step: the same function on a CPU and, captured as a CUDA graph, on a GPU."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from ..data.augment import make_view, undo_view
from ..losses.batch import Batch
from ..losses.objective import BoxLoss, Objective
from ..networks.devices import mixed_precision, place
from ..settings import Settings
from .optimisers import rate_factor

TEACHER_MEMORY = 0.05
"""The teacher averages the weights over about this share of the run."""


class TrainingStep:
    """Augments, predicts, and updates the weights. Shapes are fixed, and nothing waits on the host."""

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: BoxLoss,
        settings: Settings,
        device: torch.device,
    ) -> None:
        self.network = place(network, device)
        self.optimizer = optimizer
        self.objective = Objective(loss, settings)
        self.settings = settings
        self.device = device
        self.teacher = deepcopy(network).eval().requires_grad_(False) if settings.has_teacher else None
        self.peak_rates = [float(group["lr"]) for group in optimizer.param_groups]
        self._keep_rates_on_device()

    def _keep_rates_on_device(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = torch.zeros((), device=self.device)
            if "capturable" in group:
                group["capturable"] = self.device.type == "cuda"

    def __call__(self, batch: Batch, sizes: tuple[int, ...]) -> Tensor:
        """Train on a batch, with views of `sizes` pixels, and return the loss."""
        batch = batch.to(self.device)
        batch = batch._replace(image=batch.image.float())
        views, seen = [], []
        for warp, colour, size in zip(batch.warps, batch.colours, sizes, strict=True):
            logits = self._predict(self.network, make_view(batch.image, warp, colour, size))
            view, covered = undo_view(logits, warp, batch.image.shape[-1])
            views.append(view)
            seen.append(covered)
        guess = None if self.teacher is None else self._predict(self.teacher, batch.image)
        loss = self.objective(views, seen, batch, guess)
        loss.backward()

        factor = rate_factor(self.settings.optimiser, batch.progress)
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"].copy_(peak * factor)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.teacher is not None:
            share = min(1.0, 1 / (TEACHER_MEMORY * self.settings.max_steps))
            torch._foreach_lerp_(_averaged(self.teacher), _averaged(self.network), share)
        return loss.detach()

    def _predict(self, network: nn.Module, images: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return network(images.contiguous(memory_format=torch.channels_last)).float()

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self._keep_rates_on_device()

    def _parts(self) -> dict[str, Any]:
        parts = {"network": self.network, "optimizer": self.optimizer, "teacher": self.teacher}
        return {name: part for name, part in parts.items() if part is not None}


def _averaged(network: nn.Module) -> list[Tensor]:
    return [tensor.data for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
