"""Record what a CUDA graph would."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Trace(TorchDispatchMode):
    """Every operator with its shapes and Python numbers: all that a CUDA graph freezes."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        frozen = torch.utils._pytree.tree_map_only(torch.Tensor, lambda tensor: tensor.shape, (args, kwargs))
        if "profiler" not in str(func):
            self.calls.append((str(func), frozen))
        return func(*args, **kwargs or {})
