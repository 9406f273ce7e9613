import numpy as np
import pytest
import torch
from torch import nn

from bater.core.errors import InputError
from bater.settings import TrainSettings, parse_settings
from bater.training import elbo
from bater.training.collapse import require_no_collapse
from bater.training.selection import ATTACKED_SERIES, CLEAN_SERIES, Selection, held_back
from bater.workflow import paths
from stages.train import train as train_stage
from tests.models.small import SHAPE, Residual, image_table, wrap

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


def judge(selection, data, **changes):
    """Check the epochs that `selection` followed, with the weights that it kept."""
    require_no_collapse(
        selection.best,
        data,
        selection.curve(),
        selection.settings.model_copy(update={"epochs": 1000, **changes}),
        0,
    )


def test_a_training_that_loses_its_accuracy_under_attack_is_refused(data):
    selection, kept = follow(data, [(-1.0, 0.0), (1.0, 0.0), (0.0, 1.0)])
    np.testing.assert_allclose(
        selection.curve()[[CLEAN_SERIES, ATTACKED_SERIES]], [[0.2, 0.2], [0.8, 0.8], [1, 0]]
    )
    assert kept == [1, 0]
    with pytest.raises(InputError, match=r"collapsed.*from 80% in epoch 2 to 0%.*kind to many_step"):
        judge(selection, data)
    judge(selection, data, objective="ccat")


def test_of_equal_epochs_the_last_is_kept_and_accepted(data):
    selection, kept = follow(data, [(0.0, 1.0), (1.0, 0.0), (2.0, 0.0)])
    assert kept == [2, 0]
    judge(selection, data)


def test_a_network_that_always_gives_the_commonest_class_is_refused_however_accurate(tmp_path):
    labels = (torch.arange(20) == 0).long()
    data = image_table(tmp_path / "rare", torch.zeros(20, *SHAPE, dtype=torch.uint8), labels)
    with pytest.raises(InputError, match=r"collapsed.*95% of its own training images.*chance is 95%"):
        judge(follow(data, [(1.0, 0.0)])[0], data)


@pytest.mark.parametrize("change", [{"lr": 5.0}, {"kl_weight": 1e5, "lr": 0.05}])
def test_the_train_stage_saves_no_network_that_collapsed(tmp_path, monkeypatch, change):
    monkeypatch.chdir(tmp_path)
    labels = torch.arange(64) % 3
    pixels = (100 * labels).byte().view(-1, 1, 1, 1).repeat(1, 1, 16, 16)
    image_table(paths.images("train"), pixels, labels)

    def run(**train):
        own = {"epochs": 15, "batch_size": 16, **train}
        train_stage(parse_settings({"device": "cpu", "model": {"width": 0.25}, "train": own}))

    with pytest.raises(InputError, match=r"Training collapsed.*Lower train\.lr, train\.kl_weight"):
        run(**change)
    assert not paths.NETWORK.exists()
    run()
    assert paths.NETWORK.exists()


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
