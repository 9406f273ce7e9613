"""The GPU path, against the CPU's results."""

import numpy as np
import pytest
import torch

import bater
from bater.data.store import ImageTable
from bater.signals import signal_names
from bater.signals.recipes import RECIPES
from tests.detectors.tiny import floats, pictures

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
# They run within the recipes, as the tiny project has a witness. It has no second network.
NEED_OTHER_NETWORKS = {"second_network", "witness"}


def test_scores_and_their_gradients_are_the_cpus(detector_folder):
    found = {}
    for device in ("cpu", "cuda"):
        images = floats(pictures(30)).to(device).requires_grad_()
        scores = bater.load(detector_folder, device=device).score(images)
        assert scores.device.type == device
        found[device] = scores.detach().cpu(), torch.autograd.grad(scores.sum(), images)[0].cpu().flatten()
    torch.testing.assert_close(found["cuda"][0], found["cpu"][0], rtol=1e-4, atol=1e-4)
    # Equal values may be sorted in another order, which moves single entries of the gradient.
    assert torch.cosine_similarity(found["cuda"][1], found["cpu"][1], 0) > 0.99


@pytest.mark.parametrize("method", [*RECIPES, *sorted(set(signal_names()) - NEED_OTHER_NETWORKS)])
def test_a_detector_fitted_on_the_gpu_opens_on_the_cpu_with_the_same_scores(method, tmp_path):
    from tests.workflow.project import TINY, Project

    project = Project.create(
        tmp_path, TINY | {"device": "cuda", "detector.name": method, "train.mixed_precision": True}
    )
    project.run_in_process()
    clean = ImageTable(tmp_path / "data/images/clean.parquet")
    on_gpu, on_cpu = (
        bater.load(tmp_path / "models/detector", device=device).scan(clean.pixels(clean.read()))
        for device in ("cuda", "cpu")
    )
    np.testing.assert_array_equal(on_cpu.label, on_gpu.label)
    # A method that counts neighbours may count one differently at a near tie.
    assert np.isclose(on_cpu.score, on_gpu.score, rtol=1e-3, atol=1e-2).mean() > 0.98
    assert project.metrics["model"]["accuracy"] > 0.8


def test_a_stage_that_runs_out_of_memory_says_what_to_lower(tmp_path, monkeypatch):
    from stages.runner import run

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["stage"])
    (tmp_path / "params.yaml").write_text("seed: 0")
    with pytest.raises(SystemExit, match=r"out of memory.*attack\.batch_size"):
        run(lambda settings: torch.empty(1 << 42, device="cuda"))
