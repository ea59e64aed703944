import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from weakmed_monai import demo
from weakmed_monai.cli import main


def test_the_demo_prints_the_dice_of_its_masks_and_can_be_repeated(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "PHANTOMS", demo.PHANTOMS | {"cases": 5, "test_cases": 2, "size": 64, "slices": 10})
    monkeypatch.setattr(demo, "TRAINING", demo.TRAINING | {"max_steps": 100, "pixel_size": 4.0, "batch_size": 4})
    assert main(["demo"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    printed = {name: (float(dice), float(filled)) for name, dice, filled in lines[1:]}

    folder, dice = tmp_path / "weakmed-demo", []
    for name in ("case_00003", "case_00004"):
        paths = folder / f"predictions/{name}.nii.gz", folder / f"phantoms/{name}/segmentation.nii.gz"
        predicted, true = (nib.load(path).get_fdata() > 0 for path in paths)
        dice.append(2 * (predicted & true).sum() / (predicted.sum() + true.sum()))
    assert printed["kidney"][0] == pytest.approx(np.mean(dice), abs=1e-3)
    assert printed["kidney"][0] > 0.5
    assert 0.72 < printed["kidney"][1] < 0.86
    assert printed["mean"] == pytest.approx(np.mean([printed["kidney"], printed["tumour"]], axis=0), abs=1e-3)
    assert Image.open(folder / "demo.png").width > 1000

    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    monkeypatch.setitem(demo.TRAINING, "max_steps", 2)
    assert main(["demo"]) == 0
    assert (folder / "demo-2/demo.png").is_file()
    assert all(path.read_bytes() == content for path, content in before.items())
