import sys

import pytest


@pytest.fixture(scope="session")
def export(trained_run, tmp_path_factory):
    """The export of the shared run. Copy it before changing it."""
    from weakmed_monai.cli import main

    folder = tmp_path_factory.mktemp("exported") / "kidneys #1"
    assert main(["export", str(trained_run.run), "--output", str(folder)]) == 0
    return folder


@pytest.fixture
def own_imports(monkeypatch):
    """Running an export in this process imports its `scripts`, which the next test must not inherit."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("monai.bundle.workflows.fileConfig", lambda *_, **__: None)
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "scripts"]:
        del sys.modules[name]
