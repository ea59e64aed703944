"""The step can be captured as a CUDA graph, and then trains as it does eagerly."""

import pytest
import torch

from tests.quick import QUICK
from tests.tracing import Trace
from weakmed_monai.data.batches import Batches
from weakmed_monai.data.prepare import prepare_data
from weakmed_monai.engines import make_optimiser
from weakmed_monai.engines.graphs import GraphedStep
from weakmed_monai.engines.step import TrainingStep
from weakmed_monai.losses import WeakMedLoss
from weakmed_monai.networks import Segmenter
from weakmed_monai.settings import RECIPES, resolve_settings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def make_step(phantoms, recipe, device, loss=None):
    given = QUICK | {"task": "kits", "dataset_dir": phantoms, "output_dir": "run", "recipe": recipe, "max_steps": 40}
    settings = resolve_settings(given, has_gpu=False)
    data = prepare_data(settings)
    torch.manual_seed(0)
    network = Segmenter(settings.encoder, data.out_channels, head=settings.head)
    optimizer = make_optimiser(network, settings.optimiser, settings.learning_rate)
    step = TrainingStep(network, optimizer, loss or WeakMedLoss(), settings, torch.device(device))
    return step, Batches(data.cache("train", phantoms.parent / "cache"), data.plan, settings)


@pytest.mark.parametrize("recipe", RECIPES)
def test_early_and_late_steps_run_the_same_operators_and_never_read_a_value(phantoms, recipe, monkeypatch):
    monkeypatch.setattr("weakmed_monai.losses.m2b._check_channels", lambda *_: None)  # It runs on a CPU alone.
    step, batches = make_step(phantoms, recipe, "cpu")
    step(*batches[0])
    traces = []
    for number in (1, 35):
        batch = batches[number][0]
        with Trace() as trace:
            step(batch, (64, 96))
        traces.append(trace.calls)
    assert traces[0] == traces[1]
    waits = {"aten._local_scalar_dense.default", "aten.nonzero.default", "aten.lift_fresh.default"}
    assert not waits & {name for name, _ in traces[0]}


@needs_gpu
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_graphed_step_matches_the_eager_one_while_the_rate_changes(phantoms, recipe):
    (eager, batches), (captured, _) = (make_step(phantoms, recipe, "cuda") for _ in range(2))
    graphed = GraphedStep(captured)
    for number in range(len(batches)):
        # Atomic adds make two GPU runs drift apart, so each step starts from equal weights.
        captured.network.load_state_dict(eager.network.state_dict())
        before = torch.nn.utils.parameters_to_vector(p.contiguous() for p in eager.network.parameters())
        torch.testing.assert_close(graphed(*batches[number]), eager(*batches[number]), rtol=2e-2, atol=0)
        ours, theirs = (
            torch.nn.utils.parameters_to_vector(p.contiguous() for p in step.network.parameters()) - before
            for step in (captured, eager)
        )
        assert (ours - theirs).norm() < 0.1 * theirs.norm()
    assert graphed.graphs


@needs_gpu
def test_a_part_that_waits_on_the_host_runs_eagerly_and_the_log_says_so(phantoms, caplog):
    step, batches = make_step(phantoms, "default", "cuda", lambda views, *_: views[0].mean() * views[1].mean().item())
    graphed = GraphedStep(step)
    assert all(graphed(*batches[number]).isfinite() for number in range(6))
    assert not graphed.graphs
    assert "runs eagerly" in caplog.text
