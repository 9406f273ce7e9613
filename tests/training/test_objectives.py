import math

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy, kstest, norm, uniform
from torch import nn

from bater.models.model import Model
from bater.settings import TrainSettings
from bater.training.elbo import batch_loss, train
from bater.training.threat_models.kinds import build_threat_model
from tests.models.small import SHAPE, Residual, image_table, wrap

SIZE = math.prod(SHAPE)


def objective(name, network, threat_model, images, labels, draws):
    settings = TrainSettings.model_validate(
        {"objective": name, "channel_draws": draws, "channel": threat_model}
    )
    torch.manual_seed(1)
    loss, _ = batch_loss(
        network, build_threat_model(settings.channel, network.spec), images, labels, settings
    )
    return -loss.item()


def test_both_objectives_match_quadrature_for_a_linear_model_under_gaussian_noise():
    layer = nn.Linear(SIZE, 2, bias=False)
    layer.weight.data = torch.stack([torch.zeros(SIZE), torch.tensor([7.5, -7.25]).repeat(SIZE // 2) / 2])
    network = wrap(nn.Sequential(nn.Flatten(), layer), mode="twin")
    images, labels = torch.full((400, *SHAPE), 0.5), torch.ones(400, dtype=torch.int64)
    lead = norm(float(layer.weight[1].sum()) / 2, 0.1 * float(layer.weight[1].norm()))
    bounds = {"lb": -30, "ub": 30}
    expected = {
        "channel_likelihood": math.log(lead.expect(lambda at: 1 / (1 + np.exp(-at)), **bounds)),
        "surrogate": lead.expect(lambda at: -np.logaddexp(0, -at), **bounds),
    }
    threat_model = {"kind": "gaussian", "noise": 0.1}
    found = {name: objective(name, network, threat_model, images, labels, 64) for name in expected}
    assert found == pytest.approx(expected, abs=0.015)
    assert expected["surrogate"] < expected["channel_likelihood"] - 0.1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["gaussian", "one_step", "many_step", "generator"])
def test_for_a_threat_model_that_is_blind_to_the_label_the_surrogate_is_the_smaller(kind, seed):
    torch.manual_seed(seed)
    given = (wrap(Residual()), {"kind": kind, "noise": 0.3, "sees_label": False}, torch.rand(9, *SHAPE))
    surrogate, likelihood = (
        objective(name, *given, torch.arange(9) % 3, 4) for name in ("surrogate", "channel_likelihood")
    )
    assert surrogate < likelihood


def test_without_randomness_in_the_threat_model_the_two_agree():
    given = (wrap(Residual()), {"kind": "one_step", "sees_label": False}, torch.rand(9, *SHAPE))
    surrogate, likelihood = (
        objective(name, *given, torch.arange(9) % 3, 4) for name in ("surrogate", "channel_likelihood")
    )
    assert surrogate == pytest.approx(likelihood, abs=1e-6)


@pytest.mark.parametrize(("kind", "survives"), [("identity", False), ("one_step", True), ("many_step", True)])
def test_training_through_an_attack_drops_the_features_that_it_can_flip(kind, survives, tmp_path):
    """One pixel gives the class robustly, and 31 give it by a small gap that the attack can reverse."""
    labels = torch.arange(64) % 2
    pixels = (118 + 20 * labels).repeat_interleave(SIZE).view(-1, *SHAPE).byte()
    pixels[:, 0, 0, 0] = 255 * labels
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(SIZE, 3)), -6.0, mean=[0.5], std=[0.5])
    settings = {"epochs": 40, "batch_size": 32, "lr": 0.05, "shift": 0, "kl_weight": 0.0}
    settings["channel"] = {} if kind == "identity" else {"kind": kind, "eps": 0.2, "steps": 3}
    train(network, image_table(tmp_path / "train", pixels, labels), TrainSettings.model_validate(settings), 0)
    attacked = pixels / 255 - 0.2 * (2 * labels - 1).view(-1, 1, 1, 1)
    assert bool((Model.draw(network, 1, 0)(attacked).argmax(1) == labels).all()) == survives


@pytest.fixture
def linear():
    """A deterministic network, and a batch in mid grey with its labels."""
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(SIZE, 3)), mode="twin")
    return network, 0.4 + 0.2 * torch.rand(6, *SHAPE), torch.arange(6) % 3


def loss_after(move, settings, network, images, labels):
    def threat_model(predictor, part, *_):
        return move(part)

    return batch_loss(network, threat_model, images, labels, TrainSettings(**settings))[0].item()


def test_trades_is_the_clean_nll_and_the_divergence_from_the_clean_prediction(linear):
    network, images, labels = linear
    clean, received = (softmax(network(each).numpy(), 1) for each in (images, 1 - images))
    expected = -np.log(clean[range(6), labels]).mean() + 4 * entropy(clean, received, axis=1).mean()
    settings = {"objective": "trades", "trades_beta": 4, "channel": {"kind": "one_step"}}
    assert loss_after(lambda part: 1 - part, settings, *linear) == pytest.approx(expected, rel=1e-5)


def test_ccat_attacks_half_of_a_batch_and_fades_its_labels_by_the_budget_used(linear):
    network, images, labels = linear
    moves = torch.tensor([0, 0, 0, 0.0, 0.01, 0.2]).view(-1, 1, 1, 1)
    kept = np.array([1, 1, 1, 1, 0.9**10, 0])
    logs = np.log(softmax(network(images + moves).numpy(), 1))
    expected = -(kept * logs[range(6), labels] + (1 - kept) * logs.mean(1)).mean()
    settings = {"objective": "ccat", "channel": {"kind": "many_step", "eps": 0.1}}
    assert loss_after(lambda part: part + moves[3:], settings, *linear) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "threat_model"), [("trades", {}), ("ccat", {}), ("ccat", {"kind": "gaussian", "noise": 0.1})]
)
def test_an_objective_that_needs_an_attack_is_refused_without_one(name, threat_model):
    with pytest.raises(ValueError, match=f"the objective {name}"):
        TrainSettings(objective=name, channel=threat_model)


def test_the_noisy_step_is_uniform_noise_of_twice_eps_and_a_whole_step_with_no_projection():
    layer = nn.Linear(SIZE, 2, bias=False)
    layer.weight.data = torch.stack([torch.zeros(SIZE), torch.ones(SIZE)])
    network = wrap(nn.Sequential(nn.Flatten(), layer), mode="twin")
    settings = TrainSettings(channel={"kind": "noisy_step", "eps": 0.1}).channel
    images, labels = torch.full((100, *SHAPE), 0.5), torch.zeros(100, dtype=torch.int64)
    change = build_threat_model(settings, network.spec)(network, images, labels) - images
    assert kstest(change.flatten().numpy(), uniform(-0.1, 0.4).cdf).pvalue > 0.01
