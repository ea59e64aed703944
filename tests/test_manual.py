"""The Python of the manual's training page runs."""

import re
from pathlib import Path

import torch

from weakmed_monai.phantoms import write_phantoms

PAGE = Path(__file__).parents[1] / "docs" / "training.md"


def test_the_stock_trainer_of_the_manual_takes_its_steps(tmp_path, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    write_phantoms(tmp_path / "data" / "kits", 1, size=64, slices=8)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(code, names)
    gradients = torch.cat([parameter.grad.flatten() for parameter in names["network"].parameters()])
    assert gradients.isfinite().all() and gradients.any()
