"""Where tensors lie, checked without a GPU. tests/test_gpu.py needs a real one."""

import numpy as np
import pytest
import torch
from torch.backends import cudnn

import bater
from bater.attacks.standard.run import attack_table
from bater.cli.scan import with_exit_codes
from bater.data.store import EVALUATION, FIT, ImageTable
from bater.models.devices import seeded
from bater.models.model import Model
from bater.settings import AttackSettings, TrainSettings
from bater.signals import signal_names
from bater.signals.recipes import RECIPES
from bater.training.elbo import train
from stages.runner import run
from tests.detectors.tiny import floats, pictures
from tests.models.small import SHAPE, Residual, image_table, wrap
from tests.pretend_gpu import GPU, pretend_gpu
from tests.workflow.project import EVERYTHING, TINY, Project, call

pytestmark = pytest.mark.workflow


@pytest.mark.parametrize(
    "mistake",
    [
        lambda values: values + torch.ones(3),
        lambda values: values.exp()[1:].numpy(),
        lambda values: torch.ones(3)[values > 0],
        lambda values: torch.nn.Linear(3, 1)(values),
        lambda values: torch.nn.Linear(3, 1).to(GPU)(values.cpu()),
    ],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(mistake):
    with pretend_gpu():
        values = torch.ones(3).to(GPU)
        assert torch.nn.Linear(3, 1).to(GPU)(values).device == GPU
        with pytest.raises((RuntimeError, TypeError), match=r"two devices|cannot become an array"):
            mistake(values)


def test_a_score_and_its_gradient_never_leave_the_device(detector_folder):
    images = floats(pictures(8))
    expected = bater.load(detector_folder, device="cpu").score(images)
    with pretend_gpu() as gpu:
        detector, moved = bater.load(detector_folder, device="cuda"), images.to(GPU).requires_grad_()
        scores = detector.score(moved)
        assert scores.device == torch.autograd.grad(scores.sum(), moved)[0].device == GPU
        assert gpu.largest_fetch == 0
        torch.testing.assert_close(scores.cpu(), expected, rtol=1e-4, atol=1e-4)


def test_every_stage_runs_on_the_device_and_its_detector_opens_on_the_cpu(tmp_path):
    changes = {"device": "cuda", "train.epochs": 3, "train.shift": 1, "train.flip": True}
    changes |= {"data.test_limit": 200, "attack.cw.images": 16, "attack.batch_size": 128, "adaptive.steps": 3}
    project = Project.create(tmp_path, TINY | EVERYTHING | changes)
    with pretend_gpu():
        project.run_in_process()
        clean = ImageTable(tmp_path / "data/images/clean.parquet")
        pixels = clean.pixels(clean.read())
        on_gpu = bater.load(tmp_path / "models/detector", device="cuda").scan(pixels)
    on_cpu = bater.load(tmp_path / "models/detector", device="cpu").scan(pixels)
    np.testing.assert_allclose(on_cpu.score, on_gpu.score, rtol=1e-3, atol=1e-3)

    stages = {stage.name: stage for stage in project.stages()}
    others = set(signal_names()).difference(*(recipe.signals for recipe in RECIPES.values()))
    for method in sorted({*RECIPES, *others} - {project.settings.detector.name}):
        project.set({"detector.name": method, "detector.refit.rounds": 0, "detector.rules": "one"})
        with pretend_gpu():
            for name in ("references", "sample@clean", "features@clean"):
                call(stages[name], project.settings, tmp_path)


def test_training_and_attacks_use_tf32_on_a_gpu_and_scoring_does_not(tmp_path):
    seen = set()
    body = Residual()
    body.register_forward_pre_hook(
        lambda *_: seen.add((cudnn.benchmark, cudnn.allow_tf32, torch.backends.cuda.matmul.allow_tf32))
    )
    pixels, sides = torch.randint(256, (8, *SHAPE), dtype=torch.uint8), [FIT, EVALUATION] * 4
    table = image_table(tmp_path / "images", pixels, torch.arange(8) % 3, sides)

    def flags_in(work, *arguments):
        seen.clear()
        work(*arguments)
        return set(seen)

    with pretend_gpu():
        network = wrap(body, mode="twin").to(GPU)
        assert flags_in(train, network, table, TrainSettings(epochs=1), 0) == {(False, True, True)}
        attack = "fgsm", AttackSettings(), network, table, 0, tmp_path / "out"
        assert (False, True, True) in flags_in(attack_table, *attack)
        with seeded(0, "attack", GPU, fast=True):  # as an adaptive attack scores
            assert flags_in(Model.draw(network, 1, 0), pixels.to(GPU) / 255) == {(False, False, False)}


def test_running_out_of_memory_gives_advice(tmp_path, monkeypatch, capsys):
    def exhausted(settings):
        raise torch.OutOfMemoryError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["stage"])
    (tmp_path / "params.yaml").write_text("seed: 0")
    with pytest.raises(SystemExit, match=r"out of memory.*train\.batch_size.*attack\.batch_size"):
        run(exhausted)
    assert with_exit_codes(exhausted)(None) == 2
    assert "--device cpu" in capsys.readouterr().err
