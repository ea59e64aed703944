"""From a scan to its label map."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..geometry import Grid
from ..io import Scan, read_voxels
from ..networks.devices import default_device, place
from ..plan import Plan
from ..runs import Run
from ..transforms.scaling import restore_labels, scale_slices
from .window import predict_slices


class Predictor:
    """A trained network with its plan."""

    def __init__(self, network: nn.Module, plan: Plan, device: torch.device | None = None) -> None:
        self.device = device or default_device()
        self.network = place(network, self.device).eval()
        self.plan = plan

    @classmethod
    def load(cls, folder: str | Path) -> "Predictor":
        run = Run.open(folder)
        return cls(run.load_network(), run.plan)

    def logits(self, voxels: np.ndarray, grid: Grid) -> Tensor:
        """`(S, C, h, w)` logits at the plan's scale, for `(channels, *grid.shape)` voxels."""
        slices = scale_slices(voxels, grid, self.plan, self.device)
        return predict_slices(self.network, slices, self.plan, self.plan.context_step(grid), self.device)

    def segment(self, scan: Scan) -> np.ndarray:
        """A uint8 label map on the scan's own grid."""
        return restore_labels(self.logits(read_voxels(scan), scan.grid), scan.grid, self.plan)
