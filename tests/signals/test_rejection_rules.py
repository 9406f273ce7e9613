import pytest
import torch

from bater.models.model import CLASSIFIER
from bater.signals import cpr
from bater.signals.sampling import Sampler
from tests.detectors.halfspace import NORMAL, at_distances, halfspace
from tests.detectors.tiny import build_detector, floats, noise, pictures
from tests.signals.measure import by_name, signals_of


def feature(name, model, images):
    signals = signals_of(name)
    (values,) = by_name(signals, Sampler({CLASSIFIER: model}, signals.values(), {})(images)).values()
    return values


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_cpr_finds_the_linf_distance_to_a_plane(mode):
    distances, model = torch.tensor([-0.2, -0.01, 0.003, 0.02, 0.1]), halfspace()
    with mode():
        found = (-feature("cpr", model, at_distances(distances))).expm1() * cpr.RADIUS
    torch.testing.assert_close(found, distances.abs() / NORMAL.abs().sum(), rtol=1e-3, atol=1e-6)


def test_an_attack_can_follow_cprs_gradient():
    model, images = build_detector().classifier, floats(pictures(6) // 2 + noise(6) // 2).clamp(0.1, 0.9)
    before = feature("cpr", model, images.requires_grad_())
    (slope,) = torch.autograd.grad(before.sum(), images)
    assert (feature("cpr", model, images.detach() - 0.004 * slope.sign()) < before).all()


def test_confidence_is_the_odds_against_the_prediction():
    model, images = build_detector().classifier, floats(noise(9))
    highest = model(images).double().exp().amax(1)
    torch.testing.assert_close(
        feature("confidence", model, images).double().sigmoid(), 1 - highest, rtol=0, atol=1e-5
    )
