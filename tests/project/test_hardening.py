import runpy
from pathlib import Path

import pytest
import timm
from safetensors.torch import save_model

from bater.project import presets
from bater.settings import parse_settings
from tests.project.conftest import load, write_folders

MODEL = "timm/test_resnet.r160_in1k"
FACTORY = """
from torch import nn

def build(num_classes):
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, num_classes))
"""


@pytest.fixture
def init(bater):
    photos = write_folders("photos", 200)
    return lambda *more, status=0: bater("init", "project", "--data", photos, *more, status=status)


def chosen():
    settings = parse_settings(load("project/params.yaml"))
    return settings, settings.defences.compare["before"].training(settings.train)


def test_one_flag_sets_both_budgets_and_published_weights_get_a_plain_fine_tuning_to_compare_with(init):
    assert "plain fine-tuning" in init("--model", MODEL, "--harden", "2/255", "--fpr", "0.1")
    settings, before = chosen()
    assert settings.attack.eps == settings.train.channel.eps == 2 / 255
    assert (settings.model.name, settings.served.enabled, settings.detector.fpr) == (MODEL, False, 0.1)
    assert (before.channel.kind, before.epochs > 0) == ("identity", True)
    assert settings.train.validation == 15
    assert settings.adaptive.outside == ["apgd"]  # the targeted one needs four classes


def test_a_missing_autoattack_is_told_before_the_run(init, monkeypatch):
    monkeypatch.setattr("bater.project.notices.find_spec", lambda name: None)
    assert "pip install --no-deps torchattacks" in init("--model", MODEL, "--harden")


def test_the_objective_can_be_changed_with_no_change_to_the_model_before():
    values = presets.values("photos-hardened")
    values["train"]["objective"] = "trades"
    settings = parse_settings(values)
    assert settings.defences.compare["before"].training(settings.train).objective == "surrogate"


@pytest.mark.parametrize(("classes", "as_it_is"), [(2, True), (1000, False)])
def test_the_users_weights_are_compared_as_they_are_if_they_have_the_classes(classes, as_it_is, init):
    save_model(timm.create_model(MODEL.removeprefix("timm/"), num_classes=classes), "own.safetensors")
    printed = init("--model", MODEL, "--weights", "own.safetensors", "--harden")
    settings, before = chosen()
    assert ("your model as it is" in printed) == (before.epochs == 0) == as_it_is
    assert (settings.data.size, settings.attack.eps) == ([160, 160], 4 / 255)


def test_a_network_of_the_users_own_is_hardened_too(init):
    Path("net.py").write_text(FACTORY)
    save_model(runpy.run_path("net.py")["build"](2), "own.safetensors")
    init("--model", "net.py:build", "--weights", "own.safetensors", "--harden")
    settings, before = chosen()
    assert (settings.model.name.endswith(".py:build"), before.epochs) == (True, 0)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--harden"], "goes with --model"),
        (["--model", MODEL, "--harden", "--fast"], "does not go with --harden"),
        (["--model", "hf/microsoft/resnet-50", "--harden"], "Hugging Face"),
        (["--model", "timm/resnet18.a1_in1kk", "--harden"], "resnet18.a1_in1k"),
    ],
)
def test_what_cannot_be_hardened_is_refused_and_nothing_is_made(more, cause, init):
    assert cause in init(*more, status=2)
    assert not Path("project").exists()


@pytest.mark.parametrize("eps", ["4", "0", "nan", "much"])
def test_a_budget_in_grey_levels_or_no_number_is_refused(eps, init, capsys):
    with pytest.raises(SystemExit):
        init("--model", MODEL, "--harden", eps)
    assert "write one as 4/255" in capsys.readouterr().err
