import pytest

from weakmed_monai.phantoms import write_phantoms


@pytest.fixture
def phantoms(tmp_path):
    return write_phantoms(tmp_path / "data", 4, size=64, slices=8)
