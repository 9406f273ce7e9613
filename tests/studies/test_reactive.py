import math

import foolbox
import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import entropy, multivariate_normal, norm
from torch import nn
from torch.testing import assert_close

from bater.core.errors import InputError
from bater.models.model import Model
from bater.settings.training import ThreatModelSettings
from bater.studies.defences.predictive import Plain
from bater.studies.defences.reactive import Purified
from bater.training.threat_models.base import NoisyThreatModel
from bater.training.threat_models.kinds import build_threat_model
from tests.models.small import SHAPE, Residual, wrap

BLUR = {"kind": "gaussian", "noise": 0.8}
ATTACK = {"kind": "one_step", "eps": 0.2, "noise": 0.6}
THREAT_MODELS = {
    "gaussian": BLUR,
    "one_step": ATTACK,
    "mixture": {"kind": "mixture", "parts": [{**BLUR, "share": 3}, ATTACK]},
}


def purified(name, online, stored=None):
    network = wrap(Residual(), log_std=-1.0)
    threat_model = build_threat_model(ThreatModelSettings.model_validate(THREAT_MODELS[name]), network.spec)
    draws, stored = Model.draw(network, 3, 0).passes, torch.rand(7, *SHAPE) if stored is None else stored
    return Purified(draws, threat_model, stored, torch.arange(len(stored)) % 3, online), draws, stored


def density(name, draw, clean, label, received):
    def around(centre, noise):
        return multivariate_normal(centre.flatten().double(), noise**2).pdf(received.flatten().double())

    point = clean[None].clone().requires_grad_()
    nn.functional.cross_entropy(draw(point), torch.tensor([label])).backward()
    blurred, attacked = around(clean, 0.8), around((clean + 0.2 * point.grad.sign()).clamp(0, 1), 0.6)
    return {"gaussian": blurred, "one_step": attacked, "mixture": 0.75 * blurred + 0.25 * attacked}[name]


@pytest.mark.parametrize("online", [True, False])
@pytest.mark.parametrize("name", THREAT_MODELS)
def test_onpure_and_offpure_and_their_entropy_match_a_double_loop(name, online):
    model, draws, stored = purified(name, online)
    for received in torch.rand(2, *SHAPE):
        a = np.array(
            [[density(name, draw, x, i % 3, received) for i, x in enumerate(stored)] for draw in draws]
        )
        a = a / a.sum() if online else a / a.sum(1, keepdims=True) / len(draws)
        by_draw = np.zeros((len(draws), 3))
        for s, draw in enumerate(draws):
            for i, clean in enumerate(stored):
                by_draw[s] += a[s, i] * softmax(draw(clean[None])[0].double().numpy())
        np.testing.assert_allclose(model(received[None])[0].exp(), by_draw.sum(0), rtol=1e-4)
        expected = by_draw.sum(1) @ entropy(by_draw, axis=1)
        parts = [expected, entropy(by_draw.sum(0)) - expected]
        np.testing.assert_allclose(model.entropy_parts(received[None])[0], parts, atol=1e-5)


def both_rules(threat_model, log_std):
    network = wrap(Residual(), log_std=log_std)
    threat_model = build_threat_model(ThreatModelSettings.model_validate(threat_model), network.spec)
    draws, stored = Model.draw(network, 3, 0).passes, torch.rand(7, *SHAPE)
    rules = []
    for online in (True, False):
        torch.manual_seed(1)
        rules.append(Purified(draws, threat_model, stored, torch.arange(7) % 3, online))
    return rules, draws, stored


@pytest.mark.parametrize(
    ("kind", "log_std", "differ"),
    [
        ("gaussian", -1.0, False),
        ("generator", -1.0, False),
        ("one_step", -1.0, True),
        ("noisy_step", -1.0, True),
        ("many_step", -1.0, True),
        ("noisy_step", -40.0, False),
        ("many_step", -40.0, False),
    ],
)
def test_the_rules_differ_through_the_weights_and_not_through_a_random_start(kind, log_std, differ):
    (online, offline), _, _ = both_rules({"kind": kind, "noise": 0.3}, log_std)
    received = torch.rand(20, *SHAPE)
    gap = (online(received).exp() - offline(received).exp()).abs().max()
    assert gap > 0.05 if differ else gap < 1e-6


def test_onpure_finds_the_draw_that_an_image_was_attacked_under():
    settings = {**ATTACK, "noise": 0.05}
    (online, offline), draws, stored = both_rules(settings, -1.0)
    attack = build_threat_model(ThreatModelSettings.model_validate(settings), draws[0].spec)
    for draw in draws:
        received, truth = attack(draw, stored, torch.arange(7) % 3), draw(stored).softmax(1)
        assert_close(online(received).exp(), truth, atol=1e-3, rtol=0)
        assert (offline(received).exp() - truth).abs().max() > 0.05


class Shift(NoisyThreatModel):
    """received = clean + the draw's slope + noise, so the received image says something of the draw."""

    def centres(self, predictor, images, labels, strength):
        return images + predictor.slope


class Probit:
    def __init__(self, slope):
        self.slope = slope

    def __call__(self, images):
        return torch.special.log_ndtr(self.slope * images.flatten(1) * torch.tensor([-1.0, 1.0]))


@pytest.mark.parametrize("online", [True, False])
def test_onpure_and_offpure_match_the_exact_linear_gaussian_answer(online):
    """x ~ N(0, 1), x' ~ N(x + w, noise^2), and p(y = 1 | x, w) = Phi(w x), for two values of w."""
    slopes, noise, received = np.array([-0.5, 1.5]), 0.7, np.array([[-1.0], [0.3], [2.0]])
    stored = torch.tensor(norm.ppf((np.arange(4000) + 0.5) / 4000)).view(-1, 1, 1, 1)
    model = Purified([*map(Probit, slopes.tolist())], Shift(noise), stored, torch.zeros(4000), online)

    mean, variance = (received - slopes) / (1 + noise**2), noise**2 / (1 + noise**2)
    given_slope = norm.cdf(slopes * mean / np.sqrt(1 + slopes**2 * variance))
    evidence = norm.pdf(received, slopes, math.sqrt(1 + noise**2)) if online else np.ones_like(mean)
    expected = (evidence * given_slope).sum(1) / evidence.sum(1)
    np.testing.assert_allclose(
        model(torch.tensor(received).view(-1, 1, 1, 1))[:, 1].exp(), expected, atol=1e-3
    )


@pytest.mark.parametrize("online", [True, False])
@pytest.mark.parametrize("noise", [0.2, 0.01, 1e-4])
def test_nothing_underflows_in_784_dimensions(noise, online):
    network = wrap(nn.Sequential(nn.Flatten(), nn.Linear(784, 3)), shape=(1, 28, 28))
    drawn, stored = Model.draw(network, 5, 0), torch.rand(100, 1, 28, 28).round()
    model = Purified(drawn.passes, NoisyThreatModel(noise), stored, torch.zeros(100), online)
    received = (stored[:4] - 0.45).abs().requires_grad_()
    assert norm.pdf((received - stored[:4]).detach().flatten(1), scale=noise).prod(1).max() == 0
    for surface in model.surfaces():
        output = surface(received)
        assert_close(output, drawn(stored[:4]), atol=1e-4, rtol=0)
        assert torch.autograd.grad(output[:, 0].sum(), received)[0].isfinite().all()


def test_a_prediction_does_not_run_the_network():
    model, draws, _ = purified("mixture", online=True)
    calls = []
    for draw in draws:
        draw.register_forward_hook(lambda *_: calls.append(1))
    assert model(torch.rand(5, *SHAPE)).shape == (5, 3)
    assert not calls


def test_the_gradient_matches_finite_differences():
    model, _, _ = purified("mixture", online=True)
    assert torch.autograd.gradcheck(model, torch.rand(2, *SHAPE, dtype=torch.float64, requires_grad=True))


def test_foolbox_attacks_it():
    stored = torch.stack([torch.full(SHAPE, 0.3), torch.full(SHAPE, 0.7)])
    model = Purified(
        [lambda x: 20 * (x.mean((1, 2, 3))[:, None] - 0.5) * torch.tensor([-1, 1])],
        NoisyThreatModel(0.5),
        stored,
        torch.zeros(2),
        True,
    )
    wrapped = foolbox.PyTorchModel(model, (0, 1), device="cpu")
    attack = foolbox.attacks.LinfPGD(steps=10, rel_stepsize=0.3)
    _, _, success = attack(wrapped, stored, torch.arange(2), epsilons=[0.19, 0.21])
    assert success.tolist() == [[False, False], [True, True]]  # the midpoint lies 0.2 away


def test_a_threat_model_without_noise_is_refused():
    with pytest.raises(InputError, match="noise"):
        Purified([nn.Flatten()], NoisyThreatModel(0.0), torch.rand(2, *SHAPE), torch.zeros(2), True)


@pytest.mark.parametrize("mode", ["bayesian", "twin"])
def test_the_entropy_parts_of_a_plain_prediction_add_up(mode):
    drawn, images = Model.draw(wrap(Residual(), -1.0, mode), 5, 0), torch.rand(6, *SHAPE)
    each = softmax(np.stack([draw(images).double() for draw in drawn.passes]), 2)
    parts = Plain(drawn).entropy_parts(images).numpy()
    np.testing.assert_allclose(parts[:, 0], entropy(each, axis=2).mean(0), atol=1e-9)
    np.testing.assert_allclose(parts[:, 1], entropy(each, each.mean(0), axis=2).mean(0), atol=1e-9)
    np.testing.assert_allclose(parts.sum(1), entropy(drawn(images).exp(), axis=1), atol=1e-6)
    assert (parts[:, 1].min() > 1e-3) == (mode == "bayesian")
