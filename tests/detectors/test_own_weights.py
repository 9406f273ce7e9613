"""A detector for an unchanged model takes that model or an untrained instance, and no retrained one."""

import pandas as pd
import pytest
import torch
from safetensors.torch import save_model
from torch import nn

import bater
from bater.cli.main import main
from tests.detectors.tiny import Own, build_detector, floats, pictures, trained_body, write_pngs

LABELS = [0, 1, 2] * 3


def other_classes(network):
    for tensor in network.logits.parameters():
        tensor.data = tensor.data.roll(1, 0)


def one_more_step(network):
    nn.functional.cross_entropy(network(floats(pictures(9))), torch.tensor(LABELS).roll(1)).backward()
    for tensor in network.parameters():
        tensor.data -= 1e-3 * tensor.grad


def new_statistics(network):
    network.train()(floats(pictures(9)))


def head_without_bias(network):
    nn.init.zeros_(network.logits.bias)


@pytest.mark.parametrize("change", [other_classes, one_more_step, new_statistics, head_without_bias])
def test_a_retrained_network_is_refused(change, custom_detector_folder):
    change(network := trained_body(custom=True))
    for given in (network, torch.compile(network, backend="eager")):
        with pytest.raises(bater.InputError, match="After retraining, fit the detector again"):
            bater.load(custom_detector_folder, network=given)


def with_own_initialisation():
    network = Own()
    for layer in (network.conv1, network.logits):
        nn.init.normal_(layer.weight)
        nn.init.zeros_(layer.bias)
    return network


def with_lazy_head():
    network = Own()
    network.logits = nn.LazyLinear(3)
    return network


@pytest.mark.parametrize(
    "build",
    [
        Own,
        lambda: Own().bfloat16(),
        with_own_initialisation,
        with_lazy_head,
        lambda: trained_body(custom=True),
        lambda: trained_body(custom=True).half(),
    ],
)
def test_the_same_model_or_an_untrained_instance_gives_the_models_labels(build, custom_detector_folder):
    assert bater.load(custom_detector_folder, network=build()).scan(pictures(9)).label.tolist() == LABELS


def test_a_network_that_bater_trained_takes_any_instance(tmp_path):
    build_detector(custom=True).save(tmp_path / "detector")
    other_classes(start := trained_body(custom=True))
    for network in (Own(), start):
        assert bater.load(tmp_path / "detector", network).scan(pictures(9)).label.tolist() == LABELS


FACTORIES = """
from safetensors.torch import load_model
from torch import nn
from tests.detectors.tiny import Own

def retrained():
    load_model(network := Own(), "retrained.safetensors")
    return network

def pretrained_with_new_head():
    nn.init.normal_((network := retrained()).logits.weight)
    return network
"""


def test_the_commands_refuse_a_factory_that_loads_other_weights(
    custom_detector_folder, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    other_classes(network := trained_body(custom=True))
    save_model(network, "retrained.safetensors")
    (tmp_path / "own.py").write_text(FACTORIES)
    images = write_pngs(tmp_path / "in", pictures(9))
    scan = ["scan", images, f"--detector={custom_detector_folder}", "--out=out.csv", "--network"]
    assert main([*scan, "own.py:retrained"]) == 2
    assert "After retraining" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()
    assert main([*scan, "own.py:pretrained_with_new_head"]) in (0, 1)
    assert pd.read_csv("out.csv")["label"].tolist() == LABELS
