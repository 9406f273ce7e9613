import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.model import Model
from bater.settings import TrainSettings
from bater.training.elbo import train
from tests.models.small import SHAPE, Residual, assert_same, image_table, snapshot, wrap


def stripes(count):
    """Images of noise in which one row, whose number is the label, is bright."""
    labels = torch.arange(count) % 3
    pixels = torch.randint(100, (count, *SHAPE), dtype=torch.uint8)
    pixels[torch.arange(count), :, labels] += 150
    return pixels, labels


@pytest.fixture
def data(tmp_path):
    return image_table(tmp_path / "train.parquet", *stripes(48))


def settings(**changes):
    return TrainSettings(
        **{
            "epochs": 2,
            "batch_size": 16,
            "lr": 0.03,
            "kl_weight": 0.001,
            "shift": 0,
            "deviations": "gradient",
        }
        | changes
    )


@pytest.mark.parametrize(("mode", "mixed"), [("bayesian", False), ("twin", False), ("bayesian", True)])
def test_training_learns_a_small_problem(mode, mixed, data):
    network = wrap(Residual(), -5.0, mode)
    curve = train(network, data, settings(epochs=15, mixed_precision=mixed), 0)
    pixels, labels = stripes(60)
    assert_same(Model.draw(network, 4, 0)(pixels / 255).argmax(1), labels)
    assert curve["nll"].iloc[-5:].mean() < curve["nll"].iloc[0] / 2
    assert curve["epoch"].iloc[-1] == 15
    assert not network.training
    assert not any(parameter.requires_grad for parameter in network.parameters())


def test_training_depends_on_its_seed_alone(data):
    networks = [copy.deepcopy(start) for start in [wrap(Residual())] * 3]
    curves = []
    for global_seed, (network, seed) in enumerate(zip(networks, [0, 0, 1], strict=True)):
        torch.manual_seed(global_seed)
        curves.append(train(network, data, settings(shift=1, flip=True), seed))
    assert_same(snapshot(networks[0]), snapshot(networks[1]))
    assert curves[0].equals(curves[1])
    assert not curves[0].equals(curves[2])


def test_a_channels_last_deterministic_network_follows_plain_adam_with_weight_decay(tmp_path):
    pixels, labels = stripes(12)
    plain = nn.Sequential(nn.Conv2d(2, 3, 4), nn.Flatten())
    network = wrap(copy.deepcopy(plain).to(memory_format=torch.channels_last), mode="twin")
    data = image_table(tmp_path / "train.parquet", pixels, labels)
    train(network, data, settings(epochs=6, kl_weight=0.3, prior_std=0.5), 0)
    optimiser = torch.optim.Adam(plain.parameters(), weight_decay=0.3 / (0.5**2 * 12))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.03, total_steps=6)
    for _ in range(6):
        optimiser.zero_grad()
        cross_entropy(plain(pixels / 255), labels).backward()
        optimiser.step()
        schedule.step()
    assert_close(snapshot(network.classifier.body), snapshot(plain), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("prior_at_start", [False, True])
def test_a_heavy_kl_pulls_the_posterior_onto_the_prior(prior_at_start, data):
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)))
    centre = network.means()[0] * prior_at_start
    train(network, data, settings(epochs=40, lr=0.1, kl_weight=1e4, prior_std=0.1), 0, prior_at_start)
    assert_close(network.means()[0], centre, rtol=0, atol=0.01)
    assert_close(network.log_stds[0].exp(), torch.full((3, 32), 0.1), rtol=0.05, atol=0)


def test_unchanged_mode_trains_the_deviations_and_nothing_else(data):
    users, images = Residual().eval(), torch.rand(5, *SHAPE)
    network = wrap(copy.deepcopy(users), -3.0, "unchanged")
    train(network, data, settings(), 0, prior_at_start=True)
    assert_same(snapshot(network.classifier.body), snapshot(users))
    assert_same(Model.draw(network, 2, 0)(images), users(images).log_softmax(1))
    assert all((log_std != -3).any() for log_std in network.log_stds)


@pytest.mark.parametrize(
    ("count", "epochs", "points"), [(16, 1, [1]), (17, 2, [1, 2]), (18, 1, [0.5, 1]), (16, 0, [])]
)
def test_short_runs_and_a_last_batch_of_one(count, epochs, points, tmp_path):
    network = wrap(nn.Sequential(Residual(), nn.BatchNorm1d(3)))
    data = image_table(tmp_path / "train.parquet", *stripes(count))
    assert train(network, data, settings(epochs=epochs), 0)["epoch"].tolist() == points


def test_divergence_names_the_learning_rate(data):
    with pytest.raises(InputError, match=r"train\.lr"):
        train(wrap(Residual()), data, settings(lr=1e30), 0)
