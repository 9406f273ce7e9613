import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

from bater.signals.channel_statistics import (
    LEAST_DEVIATION,
    MOST_CHANNELS,
    SHRINKAGE,
    ClassGaussians,
    moments,
)
from bater.signals.signal import References, Sample
from tests.signals.measure import batch_with, by_name, signals_of


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("shape", "channel_axis"), [((3, 4, 5, 6, 7), 2), ((3, 4, 6, 5), 3), ((3, 4, 5), 2), ((3, 1, 5), 2)]
)
def test_moments_match_a_loop_over_channels(shape, channel_axis):
    outputs = normal(*shape) + 10
    channels = [outputs.numpy().take(channel, channel_axis).reshape(3, -1) for channel in range(5)]
    expected = np.stack(
        [*(values.mean(1) for values in channels), *(values.std(1) for values in channels)], 1
    )
    np.testing.assert_allclose(moments(batch_with(outputs), "layer"), expected, atol=1e-5)


def test_a_wide_layer_keeps_evenly_spaced_channels():
    outputs = normal(2, 3, 4 * MOST_CHANNELS)
    means, _ = moments(batch_with(outputs), "layer").chunk(2, 1)
    np.testing.assert_allclose(means, outputs.mean(1)[:, ::4], atol=1e-6)


def test_a_dead_channel_has_a_finite_gradient():
    outputs = torch.zeros(2, 3, 4, 5, 5, requires_grad=True)
    moments(batch_with(outputs), "layer").sum().backward()
    assert outputs.grad.isfinite().all()


@pytest.mark.parametrize("per_class", [2, 40])  # fewer references than columns, and more
def test_distances_match_scipy(per_class):
    mixing = normal(8, 8)
    mixing[:, 3] = 0  # a column that never varies
    by_class = [normal(per_class, 8, seed=label) @ mixing + label for label in range(3)]
    centred = np.concatenate([rows - rows.mean(0) for rows in by_class])
    covariance = np.cov(centred.T, bias=True)
    floor = LEAST_DEVIATION * centred.std(0).mean()
    shrunk = (1 - SHRINKAGE) * covariance + SHRINKAGE * np.diag(np.diag(covariance)) + floor**2 * np.eye(8)
    values = normal(30, 8, seed=9)
    expected = [
        [mahalanobis(row, rows.mean(0), np.linalg.inv(shrunk)) for rows in by_class] for row in values
    ]
    np.testing.assert_allclose(ClassGaussians(by_class)(values), expected, rtol=1e-4)


def test_one_reference_a_class_gives_finite_distances():
    assert ClassGaussians([normal(1, 4), normal(1, 4, seed=1)])(normal(5, 4, seed=2)).isfinite().all()


def test_an_image_that_lies_with_another_class_than_its_prediction_stands_out():
    labels = torch.arange(300) % 3
    stored = {
        "layer/quantiles": torch.zeros(300, 2),
        "layer/moments": normal(300, 3) + 20 * torch.eye(3)[labels],
    }
    signals = signals_of("channels", ["layer"], References(labels, stored))
    # Both lie in class 0. The first is predicted so, and the second as class 2.
    predictions = torch.tensor([[0.8, 0.1, 0.1], [0.3, 0.1, 0.6]])
    features = by_name(
        signals, Sample(predictions.log(), {name: rows[[0, 0]] for name, rows in stored.items()})
    )
    assert features["layer/own"][1].exp() == pytest.approx(20 * 2**0.5, rel=0.2)
    assert features["layer/rival"][0] < -2
    assert features["layer/rival"][1] > 2
    np.testing.assert_allclose(features["/margin"], np.log([8, 2]), rtol=1e-5)
