import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

from bater.attacks.ball import Ball
from bater.attacks.pgd import ascend
from bater.models.margins import log_odds
from bater.settings.training import ThreatModelSettings
from bater.studies.defences.build import learn
from bater.training.threat_models.kinds import build_threat_model
from tests.models.small import SHAPE, wrap

SIZE = torch.Size(SHAPE).numel()
ORDERS = {"linf": torch.inf, "l2": 2}


def linear(classes=3):
    return wrap(nn.Sequential(nn.Flatten(), nn.Linear(SIZE, classes)), mode="twin")


def threat_model(**settings):
    return build_threat_model(ThreatModelSettings.model_validate(settings), linear().spec)


def grey(count):
    """Random images far enough from black and white that no perturbation is clipped."""
    return 0.4 + 0.2 * torch.rand(count, *SHAPE)


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize(("kind", "tolerance"), [("one_step", 1e-6), ("many_step", 0.02)])
def test_on_a_linear_model_a_gradient_threat_model_finds_the_worst_change(kind, tolerance, norm):
    network, images, labels = linear(classes=2), grey(6), torch.arange(6) % 2
    weight = network.classifier.body[1].weight
    toward_the_other = (weight[1 - labels] - weight[labels]).view(-1, *SHAPE)
    unit = toward_the_other.sign() if norm == "linf" else toward_the_other / (weight[0] - weight[1]).norm()
    received = threat_model(kind=kind, norm=norm, eps=0.2, steps=20)(network, images, labels)
    assert_close(received, images + 0.2 * unit, atol=tolerance, rtol=0)


@pytest.mark.parametrize("strength", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(("norm", "eps"), [("linf", 0.3), ("l2", 0.1)])
@pytest.mark.parametrize("kind", ["one_step", "many_step", "generator"])
def test_an_attack_stays_within_its_budget_and_the_pixels_range(kind, norm, eps, strength):
    images = torch.rand(20, *SHAPE).round(decimals=1)
    received = threat_model(kind=kind, norm=norm, eps=eps)(linear(), images, torch.arange(20) % 3, strength)
    sizes = (received - images).flatten(1).norm(ORDERS[norm], 1)
    assert sizes.max() <= strength * eps + 1e-6
    assert bool(sizes.min() > 0) == bool(strength)
    assert received.min() >= 0
    assert received.max() <= 1


def test_the_identity_changes_nothing_and_noise_has_its_deviation():
    images, labels = grey(500), torch.zeros(500, dtype=torch.int64)
    assert torch.equal(threat_model(kind="identity")(linear(), images, labels), images)
    for settings in ({"kind": "gaussian"}, {"kind": "one_step", "eps": 0}):
        change = threat_model(**settings, noise=0.05)(linear(), images, labels) - images
        assert (float(change.mean()), float(change.std())) == pytest.approx((0, 0.05), abs=0.002)


@pytest.mark.parametrize("sees_label", [True, False])
@pytest.mark.parametrize("kind", ["one_step", "many_step", "generator"])
def test_only_a_threat_model_that_sees_the_label_depends_on_it(kind, sees_label):
    network, images, sending = linear(), grey(8), threat_model(kind=kind, sees_label=sees_label)
    received = []
    for label in (0, 1):
        torch.manual_seed(1)
        received.append(sending(network, images, torch.full((8,), label)))
    assert torch.equal(*received) != sees_label


def test_a_mixture_uses_each_part_by_its_share():
    parts = [{"kind": "identity", "share": 1}, {"kind": "gaussian", "noise": 0.1, "share": 3}]
    mixture, images, labels = threat_model(kind="mixture", parts=parts), grey(2000), torch.arange(2000) % 3
    unchanged = (mixture(linear(), images, labels) == images).flatten(1).all(1)
    assert float(unchanged.float().mean()) == pytest.approx(0.25, abs=0.03)
    components = mixture.components(linear(), images, labels)
    assert [(each.share, each.noise) for each in components] == [(0.25, 0), (0.75, 0.1)]


def test_a_generator_learns_a_good_part_of_the_best_attack():
    network, images = linear(), grey(64)
    labels, generator = network(images).argmax(1), threat_model(kind="generator", eps=0.2)
    learn(generator, network, images, labels)
    clean, learned, best = (
        cross_entropy(network(each(network, images, labels)), labels)
        for each in (threat_model(kind="identity"), generator, threat_model(kind="many_step", eps=0.2))
    )
    assert learned - clean > (best - clean) / 2 > 0


def test_the_odds_against_a_label_keep_their_gradient_where_the_probability_rounds_to_one():
    logits, labels = torch.tensor([[0.3, -1.0, 2.0], [200.0, 0.0, 0.0]]), torch.tensor([1, 0])
    probability = logits.softmax(1)[0, 1]
    expected = torch.stack([((1 - probability) / probability).log(), torch.tensor(2.0).log() - 200])
    assert_close(-log_odds(logits, labels), expected)


def test_an_l2_ascent_spends_nothing_on_pixels_that_cannot_move():
    clean = torch.tensor([1.0, 0.0]).view(1, 1, 1, 2)
    gain = torch.tensor([100.0, 1.0])
    found = ascend(lambda point: point.flatten(1) @ gain, Ball(clean, 0.5, norm="l2"), clean, 5)
    assert_close(found.flatten(), torch.tensor([1.0, 0.5]))
