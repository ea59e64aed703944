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
from .team import ALONE, Team

TEACHER_MEMORY = 0.05
"""The teacher averages the weights over about this share of the run."""


class _EachView(nn.Module):
    """All views in one call, since `DistributedDataParallel` wants one forward pass for each backward pass."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: list[Tensor]) -> list[Tensor]:
        return [self._logits(view) for view in views]

    def _logits(self, view: Tensor) -> Tensor:
        # Views under one autocast would share the cast weights, and their gradients would be summed in bf16.
        with mixed_precision(view.device):
            return self.network(view.contiguous(memory_format=torch.channels_last)).float()


class TrainingStep:
    """Augments, predicts, and updates the weights. Shapes are fixed, and nothing waits on the host.

    In a team, each process predicts its share of the batch, and the loss is taken over the whole. Dice over a batch
    is not the mean of that over its parts, and a share of two crops would seldom hold a rare class.
    """

    def __init__(
        self,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss: BoxLoss,
        settings: Settings,
        device: torch.device,
        team: Team = ALONE,
    ) -> None:
        self.network = place(network, device)
        self.student: nn.Module = _EachView(network)
        self.team = team
        self.optimizer = optimizer
        self.objective = Objective(loss, settings)
        self.settings = settings
        self.device = device
        self.teacher = deepcopy(network).eval().requires_grad_(False) if settings.has_teacher else None
        self.peak_rates = [float(group["lr"]) for group in optimizer.param_groups]
        self._keep_rates_on_device()

    def start(self, *, fresh: bool) -> None:
        """Call this once the leader has its weights. In a `fresh` run they are the teacher's too."""
        self.student = self.team.replicate(self.student, self.device)
        if fresh and self.teacher is not None:
            self.teacher.load_state_dict(self.network.state_dict())

    def _keep_rates_on_device(self) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = torch.zeros((), device=self.device)
            if "capturable" in group:
                group["capturable"] = self.device.type == "cuda"

    def __call__(self, batch: Batch, sizes: tuple[int, ...]) -> Tensor:
        """Train on a batch, with views of `sizes` pixels, and return the loss."""
        batch = batch.to(self.device)
        batch = batch._replace(image=batch.image.float())
        share, side = self.team.share(len(batch.image)), batch.image.shape[-1]
        images = batch.image[share]
        draws = zip(batch.warps[:, share], batch.colours[:, share], sizes, strict=True)
        logits = self._predict(self.student, [make_view(images, *draw) for draw in draws])
        views, seen = zip(*(undo_view(*view, side) for view in zip(logits, batch.warps, strict=True)), strict=True)
        guess = None if self.teacher is None else self._predict(_EachView(self.teacher), [images])[0]
        loss = self.objective(list(views), list(seen), batch, guess)
        (loss * self.team.size).backward()  # The shares' gradients are averaged, and their sum is wanted.
        self.team.follow_buffers(self.network)

        factor = rate_factor(self.settings.optimiser, batch.progress)
        for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"].copy_(peak * factor)
        self.optimizer.step()
        self.optimizer.zero_grad()
        if self.teacher is not None:
            pace = min(1.0, 1 / (TEACHER_MEMORY * self.settings.max_steps))
            torch._foreach_lerp_(_averaged(self.teacher), _averaged(self.network), pace)
        return loss.detach()

    def _predict(self, network: nn.Module, views: list[Tensor]) -> list[Tensor]:
        return [self.team.join_shares(logits) for logits in network(views)]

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
