import numpy as np
import pytest
import torch
from torch import nn

from bater.core.errors import InputError
from bater.settings import TrainSettings
from bater.training import elbo
from bater.training.selection import ATTACKED_SERIES, CLEAN_SERIES, Selection, held_back
from tests.networks.small import SHAPE, Residual, image_table, wrap

ATTACK = {"kind": "noisy_step", "eps": 0.1}


def two_pixels():
    """Two classes, told by the weighted sum of an image's first two pixels less 0.5 each."""
    return wrap(nn.Sequential(nn.Flatten(), nn.Linear(32, 2)), mode="twin", classes=["a", "b"])


def read(network, first, second):
    layer = network.classifier.body[1]
    layer.weight.zero_()[1, :2] = torch.tensor([first, second])
    layer.bias.zero_()[1] = -(first + second) / 2


@pytest.fixture
def data(tmp_path):
    """The first pixel is far from 0.5 and right on 16 of 20 images. The second is near, and always right."""
    labels, pixels = torch.arange(20) % 2, torch.zeros(20, 32, dtype=torch.uint8)
    pixels[:, 0], pixels[:, 1] = 255 * torch.cat([labels[:16], 1 - labels[16:]]), 120 + 16 * labels
    return image_table(tmp_path / "train", pixels.view(20, *SHAPE), labels)


def follow(data, epochs):
    network = two_pixels()
    selection = Selection(network, TrainSettings(epochs=len(epochs), validation=1, channel=ATTACK), 9)
    for epoch, weights in enumerate(epochs):
        read(network, *weights)
        selection.after_epoch(network, epoch, data, np.ones(20, bool))
    selection.finish(network)
    return selection, network.classifier.body[1].weight[1, :2].tolist()


def test_a_collapse_is_told_and_the_epoch_before_it_is_kept(data):
    selection, kept = follow(data, [(-1.0, 0.0), (1.0, 0.0), (0.0, 1.0)])
    np.testing.assert_allclose(
        selection.curve()[[CLEAN_SERIES, ATTACKED_SERIES]], [[0.2, 0.2], [0.8, 0.8], [1, 0]]
    )
    assert kept == [1, 0]
    assert "from 80% to 0%, so epoch 2 is kept" in selection.warning(2)


def test_of_equal_epochs_the_last_is_kept_with_no_warning(data):
    selection, kept = follow(data, [(0.0, 1.0), (1.0, 0.0), (2.0, 0.0)])
    assert (kept, selection.warning(2)) == ([2, 0], "")


def test_the_average_is_a_plain_mean_at_first_and_then_exponential():
    network, values = two_pixels(), [3.0, 9.0, 6.0, 30.0, 0.0]
    selection = Selection(network, TrainSettings(averaging=0.3), steps=10)
    for step, value in enumerate(values, 1):
        read(network, value, 0.0)
        selection.after_step(network, step)
    selection.finish(network)
    expected = (np.mean(values[:3]) * 2 / 3 + 30 / 3) * 2 / 3
    assert network.classifier.body[1].weight[1, 0].item() == pytest.approx(expected)


def test_held_back_images_are_never_trained_on_and_all_others_are(tmp_path, monkeypatch):
    pixels = torch.arange(30, dtype=torch.uint8).view(-1, 1, 1, 1).repeat(1, *SHAPE)
    data, seen, real = image_table(tmp_path / "train", pixels, torch.arange(30) % 3), [], elbo.batch_loss
    monkeypatch.setattr(elbo, "batch_loss", lambda *given: seen.append(given[2][:, 0, 0, 0]) or real(*given))
    settings = TrainSettings(epochs=2, batch_size=8, validation=6, channel=ATTACK)
    curve = elbo.train(wrap(Residual()), data, settings, 0)
    trained = sorted((255 * torch.cat(seen)).round().tolist())
    assert trained == np.flatnonzero(~held_back(data, 6, 0)).repeat(2).tolist()
    assert curve.dropna()["epoch"].tolist() == [1, 2]


def test_holding_back_most_images_is_refused(data):
    with pytest.raises(InputError, match=r"train\.validation is 11, over half of the 20"):
        held_back(data, 11, 0)


def test_the_average_keeps_an_attention_masks_infinities():
    network, mask = two_pixels(), torch.tensor([0.0, -torch.inf])
    network.classifier.body.register_buffer("mask", mask.clone())
    selection = Selection(network, TrainSettings(averaging=0.5), steps=10)
    for step in (1, 2, 3):
        selection.after_step(network, step)
    selection.finish(network)
    assert network.classifier.body.mask.equal(mask)
