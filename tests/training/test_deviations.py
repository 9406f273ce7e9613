import numpy as np
import pytest
import torch
from torch import nn

from bater.settings import TrainSettings
from bater.training.deviations import deviation_table, log_deviations
from bater.training.elbo import train
from tests.networks.small import SHAPE, image_table, wrap


def trained(log_std, std_lr, tmp_path):
    """On black images the weights do nothing, so their exact posterior is the prior."""
    data = image_table(tmp_path / "train", torch.zeros(8, *SHAPE, dtype=torch.uint8), torch.arange(8) % 3)
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 3)), log_std)
    start = log_deviations(network)
    train(network, data, TrainSettings(epochs=150, std_lr=std_lr, prior_std=0.05), 0)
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
