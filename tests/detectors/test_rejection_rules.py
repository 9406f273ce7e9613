import pytest
import torch

from bater.settings import FeatureSettings, SampleSettings
from bater.signals.sampling import Sampler
from tests.detectors.halfspace import NORMAL, at_distances, halfspace
from tests.detectors.tiny import build_detector, floats, noise, pictures


def feature(name, ensemble, images):
    kind = method_named(name)
    sample = Sampler(ensemble, kind.summaries([], SampleSettings()), {})(images)
    (values,) = kind(None, [], FeatureSettings()).features(sample).values()
    return values


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_cpr_finds_the_linf_distance_to_a_plane(mode):
    distances, ensemble = torch.tensor([-0.2, -0.01, 0.003, 0.02, 0.1]), halfspace()
    with mode():
        found = (-feature("cpr", ensemble, at_distances(distances))).expm1() * cpr.RADIUS
    torch.testing.assert_close(found, distances.abs() / NORMAL.abs().sum(), rtol=1e-3, atol=1e-6)


def test_an_attack_can_follow_cprs_gradient():
    ensemble, images = build_detector().classifier, floats(pictures(6) // 2 + noise(6) // 2).clamp(0.1, 0.9)
    before = feature("cpr", ensemble, images.requires_grad_())
    (slope,) = torch.autograd.grad(before.sum(), images)
    assert (feature("cpr", ensemble, images.detach() - 0.004 * slope.sign()) < before).all()


def test_confidence_is_the_odds_against_the_prediction():
    ensemble, images = build_detector().classifier, floats(noise(9))
    highest = ensemble(images).double().exp().amax(1)
    torch.testing.assert_close(
        feature("confidence", ensemble, images).double().sigmoid(), 1 - highest, rtol=0, atol=1e-5
    )
