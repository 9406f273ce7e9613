import pytest
import torch
from torch.testing import assert_close

from bater.models.model import Model, log_predictive
from tests.models.small import SHAPE, Residual, assert_same, observe, snapshot, wrap


def test_log_predictive_is_the_log_of_the_mean_softmax():
    logits = 3 * torch.randn(4, 5, 3)
    assert_close(log_predictive(logits), logits.softmax(-1).mean(0).log())


def test_log_predictive_stays_finite_where_the_softmax_underflows():
    assert_close(log_predictive(torch.tensor([[[500.0, 0.0]]] * 2)), torch.tensor([[0.0, -500.0]]))


def test_a_pass_gets_its_draw_from_its_number_and_the_seed_alone():
    network = wrap(Residual())
    few, many, other = (Model.draw(network, *draw).passes for draw in [(2, 0), (5, 0), (1, 1)])
    assert_same([snapshot(member) for member in few], [snapshot(member) for member in many[:2]])
    assert len({member.body.head.bias[0].item() for member in many + other}) == 6


def test_the_prediction_averages_the_passes_whatever_the_batch_or_mode():
    model, images = Model.draw(wrap(Residual(), -1.0).train(), 3, 0).train(), torch.rand(5, *SHAPE)
    expected = torch.stack([member(images).softmax(1) for member in model.passes]).mean(0).log()
    assert_close(model(images), expected)
    assert_close(torch.cat([model(image[None]) for image in images]), expected)


def test_the_deterministic_baseline_makes_one_pass():
    body, images = Residual(), torch.rand(5, *SHAPE)
    model = Model.draw(wrap(body, mode="twin"), 4, 0)
    assert len(model.passes) == 1
    assert_same(model(images), body(images).log_softmax(1))


def test_in_unchanged_mode_noise_reaches_the_taps_but_not_the_prediction():
    body, images = Residual(), torch.rand(5, *SHAPE)
    model = Model.draw(wrap(body, -1.0, "unchanged"), 2, 0)
    prediction, outputs = observe(model, images, ["head"])
    assert_same([prediction, model(images)], [body(images).log_softmax(1)] * 2)
    assert not torch.allclose(outputs["head"][:, 0], outputs["head"][:, 1])


@pytest.mark.parametrize(("room", "images"), [(1, 1), (4 * 10 * (3 * 6 + 64), 10), (1 << 30, 128)])
def test_the_batch_size_follows_the_memory_that_the_taps_need(room, images, monkeypatch):
    monkeypatch.setattr("bater.models.model._TAPPED_BYTES", {"cpu": room})
    assert Model.draw(wrap(Residual()), 3, 0).batch_size(["dense"]) == images


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gets_the_same_draws():
    network, images = wrap(Residual()), torch.rand(5, *SHAPE)
    expected = Model.draw(network, 2, 0)(images)
    assert_close(Model.draw(network.cuda(), 2, 0)(images.cuda()).cpu(), expected, rtol=1e-4, atol=1e-4)
