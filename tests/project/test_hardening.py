import shutil
from pathlib import Path

import pytest
import timm
from safetensors.torch import save_model

from bater.settings import parse_settings
from bater.workflow import presets
from tests.hub import mock_hub
from tests.project.conftest import load, write_folders
from tests.project.test_served import PLAIN

MODEL = "timm/test_resnet.r160_in1k"


@pytest.fixture
def init(bater, tmp_path):
    photos = write_folders("photos", 200)
    with mock_hub(tmp_path / "cache") as hub:
        hub.publish_timm(MODEL.removeprefix("timm/"))
        yield lambda *more, status=0: bater("init", "project", "--data", photos, *more, status=status)


def chosen():
    settings = parse_settings(load("project/params.yaml"))
    return settings, settings.defences.compare["before"].training(settings.train)


def test_one_flag_sets_both_budgets_and_published_weights_get_a_plain_fine_tuning_to_compare_with(init):
    printed = init("--model", MODEL, "--harden", "2/255", "--fpr", "0.1")
    assert all(words in printed for words in ("plain fine-tuning", "licence: apache-2.0"))
    settings, before = chosen()
    assert settings.attack.eps == settings.train.channel.eps == 2 / 255
    assert settings.model.name.startswith(f"{MODEL}@")
    assert (settings.served.enabled, settings.detector.fpr) == (False, 0.1)
    assert (before.channel.kind, before.epochs > 0) == ("identity", True)
    assert settings.train.validation == 15
    assert settings.adaptive.outside == ["apgd"]  # the targeted one needs four classes


def test_a_missing_autoattack_is_told_before_the_run(init, monkeypatch):
    monkeypatch.setattr("bater.workflow.placement.find_spec", lambda name: None)
    assert "pip install --no-deps torchattacks" in init("--model", MODEL, "--harden")


def test_the_objective_can_be_changed_with_no_change_to_the_model_before():
    values = presets.values("photos-hardened")
    values["train"]["objective"] = "trades"
    settings = parse_settings(values)
    assert settings.defences.compare["before"].training(settings.train).objective == "surrogate"


def test_the_users_weights_are_compared_as_they_are_only_if_they_have_the_classes(init):
    arguments = ["--model", MODEL, "--weights", "own.safetensors", "--harden", *PLAIN]
    save_model(timm.create_model(MODEL.removeprefix("timm/")), "own.safetensors")
    assert "plain fine-tuning" in init(*arguments)
    settings, before = chosen()
    assert (settings.data.size, settings.attack.eps, before.epochs > 0) == ([16, 16], 4 / 255, True)
    shutil.rmtree("project")
    network = timm.create_model(MODEL.removeprefix("timm/"), num_classes=2)
    network.fc.bias.data[0] = 100
    save_model(network, "own.safetensors")
    for file in sorted(Path("photos/b").iterdir())[10:]:  # so that the answer `a` is nearly always right
        file.rename(Path("photos/a", file.name))
    assert "your model as it is" in init(*arguments)
    assert chosen()[1].epochs == 0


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
