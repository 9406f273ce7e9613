import numpy as np
import pytest
import torch
from torch import nn

from bater.core.errors import InputError
from bater.settings import TrainSettings, parse_settings
from bater.training.deviations import deviation_table, log_deviations
from bater.training.elbo import train
from tests.models.small import SHAPE, image_table, wrap


def trained(log_std, std_lr, tmp_path):
    """On black images the weights do nothing, so their exact posterior is the prior."""
    data = image_table(tmp_path / "train", torch.zeros(8, *SHAPE, dtype=torch.uint8), torch.arange(8) % 3)
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)), log_std)
    start = log_deviations(network)
    train(network, data, TrainSettings(epochs=150, deviations="gradient", std_lr=std_lr, prior_std=0.05), 0)
    (row,) = deviation_table(start, log_deviations(network)).drop(columns="layer").to_dict("records")
    return row


@pytest.mark.parametrize("log_std", [-8.0, -2.0])
def test_with_a_rate_of_their_own_the_deviations_reach_the_posterior_from_any_start(log_std, tmp_path):
    expected = {
        "weights": 96,
        "start": np.exp(log_std),
        "low": 0.05,
        "median": 0.05,
        "high": 0.05,
    }
    moved = np.exp(abs(np.log(0.05) - log_std))
    assert trained(log_std, 0.2, tmp_path) == pytest.approx(expected | {"moved": moved}, rel=0.02)


def test_at_the_weights_rate_they_stay_near_their_start(tmp_path):
    assert trained(-8.0, 0, tmp_path)["moved"] < 1.3


@pytest.mark.parametrize("log_std", [-8.0, -2.0])
def test_by_curvature_the_deviations_are_those_of_the_laplace_approximation(log_std, tmp_path):
    """The labels are noise, so the model is right, and squared gradients estimate its curvature."""
    generator = torch.Generator().manual_seed(0)
    count, prior_std, kl_weight = 600, 0.05, 0.004
    brightest = torch.linspace(20, 255, 32).view(SHAPE)
    pixels = (torch.rand(count, *SHAPE, generator=generator) * brightest).byte()
    data = image_table(tmp_path / "train", pixels, torch.randint(3, (count,), generator=generator))
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)), log_std)
    settings = TrainSettings(
        epochs=20, batch_size=8, lr=1e-3, shift=0, deviations="auto", prior_std=prior_std, kl_weight=kl_weight
    )
    train(network, data, settings, 0)

    inputs = pixels.flatten(1) / 255
    probabilities = network.fixed({})(pixels / 255).softmax(1)
    curvature = (probabilities * (1 - probabilities)).T @ inputs.square()
    exact = (curvature / kl_weight + prior_std**-2).rsqrt()
    assert exact.max() > 3 * exact.min()
    np.testing.assert_allclose(network.log_stds[0].exp(), exact, rtol=0.25)


def test_a_network_that_starts_trained_keeps_its_noise_by_default(tmp_path):
    data = image_table(tmp_path / "train", torch.zeros(8, *SHAPE, dtype=torch.uint8), torch.arange(8) % 3)
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)), -8.0)
    train(network, data, TrainSettings(epochs=20, deviations="auto"), 0, prior_at_start=True)
    np.testing.assert_allclose(network.log_stds[0], -8, atol=0.1)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"train": {"deviations": "curvature", "kl_weight": 0}}, "kl_weight 0"),
        ({"train": {"deviations": "curvature"}, "model": {"mode": "unchanged"}}, "weights that learn"),
    ],
)
def test_curvature_is_refused_where_it_has_no_meaning(values, cause):
    with pytest.raises(InputError, match=cause):
        parse_settings(values)
