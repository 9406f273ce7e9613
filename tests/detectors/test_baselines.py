"""What all baselines must do, on a small real network."""

from functools import cache

import numpy as np
import pytest
import torch

import bater
from bater.detectors.detector import Detector
from bater.models.layers import resolve_layers
from bater.runtime.alarms import LogisticHead, Regression
from bater.runtime.calibration import Calibration
from bater.settings import FeatureSettings, SampleSettings
from bater.signals.sampling import Sampler
from bater.signals.signal import References, Sample
from tests.detectors.any_recipe import projections_of
from tests.detectors.tiny import build_detector, floats, noise, pictures

pytestmark = pytest.mark.parametrize(
    "name", ["kd", "lid", "odd", "jtla", "jtla_npp", "mahalanobis", "mahalanobis_step", "dknn", "trust"]
)

SETTINGS = SampleSettings(passes=3, noise_draws=3)
TRAIN = floats(pictures(60, seed=101))
LABELS = torch.arange(60) % 3
# Halfway between two classes, so that every score has room to fall.
BLENDS = (floats(pictures(12, seed=1)) + floats(pictures(13, seed=2))[1:]) / 2

host = cache(build_detector)


def sampler_of(name, mode="bayesian", layers=(), images=TRAIN, labels=LABELS):
    ensemble, method = host(mode).classifier, method_named(name)
    layers = list(layers) or method.wanted_layers(
        {layer: ensemble.layer_sizes[layer] for layer in resolve_layers(ensemble.passes[0], [])}
    )
    projections = projections_of(name, ensemble, layers, images, labels)
    return Sampler(ensemble, method.summaries(layers, SETTINGS), projections), layers


def built(name, images=TRAIN, labels=LABELS, mode="bayesian", layers=()):
    sampler, layers = sampler_of(name, mode, layers, images, labels)
    return sampler, method_named(name)(
        References(labels, sampler(images).summaries), layers, FeatureSettings()
    )


@cache
def detector_of(name):
    """A detector whose score reads every feature of every option."""
    sampler, layers = sampler_of(name)
    weights = dict.fromkeys(built(name)[1].features(sampler(TRAIN[:1])), 1.0)
    description = host("bayesian").description.model_copy(
        update={
            "method": name,
            "sample": SETTINGS,
            "sampled_layers": layers,
            "regression": Regression(rules=[LogisticHead(weights=weights, bias=0.0)]),
        }
    )
    references = References(LABELS, sampler(TRAIN).summaries)
    return Detector(
        description, sampler.ensemble, references, sampler.projections, Calibration(np.zeros(19), 0.05)
    )


def assert_finite(features, source):
    values = torch.stack(list(features.values()))
    assert values.isfinite().all()
    assert torch.autograd.grad(values.sum(), source)[0].isfinite().all()


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"mode": "twin"},
        {"mode": "unchanged"},
        {"layers": ["conv1"]},
        {"images": TRAIN[:3], "labels": LABELS[:3]},
        {"images": TRAIN[:7], "labels": torch.tensor([0, 1, 2, 0, 1, 0, 0])},
        {"images": TRAIN[[0] * 6], "labels": LABELS[:6]},  # all alike, so two classes are never predicted
    ],
    ids=["usual", "twin", "unchanged", "no logits", "one a class", "uneven", "all alike"],
)
def test_features_and_gradients_are_finite(name, case):
    sampler, method = built(name, **case)
    blank = torch.zeros_like(TRAIN[:1])
    images = torch.cat([TRAIN[:3], blank, blank + 1, floats(noise(2))]).requires_grad_()
    assert_finite(method.features(sampler(images)), images)


def test_two_classes_with_one_reference_each(name):
    sampler, layers = sampler_of(name)
    width = 2 * len(layers) * len(STEPS) if name == "mahalanobis_step" else 36
    rows = torch.rand(5, width, generator=torch.Generator().manual_seed(0)).requires_grad_()
    columns = [summary.column for summary in sampler.summaries]
    references = References(torch.arange(2), dict.fromkeys(columns, rows.detach()[:2]))
    method = method_named(name)(references, layers, FeatureSettings())
    assert_finite(method.features(Sample(rows[:, :2].log_softmax(1), dict.fromkeys(columns, rows))), rows)


def test_features_do_not_depend_on_the_batch(name):
    sampler, method = built(name)
    together = method.features(sampler(BLENDS))
    for row in (0, 7):
        for feature, alone in method.features(sampler(BLENDS[row : row + 1])).items():
            assert alone.item() == pytest.approx(together[feature][row].item(), rel=5e-3, abs=5e-3), feature


def test_features_name_an_option_and_a_sampled_layer(name):
    features = detector_of(name).description.regression.features
    assert len(set(map(option_of, features)) - {""}) > 1
    assert set(map(layer_of, features)) <= {"", *sampler_of(name)[1]}


def scores_along_the_gradient(detector, step):
    images, scores = BLENDS, []
    for _ in range(16):  # one step may not be enough to change a count
        images = images.detach().requires_grad_()
        scores.append(detector.score(images))
        images = (images + step * torch.autograd.grad(scores[-1].sum(), images)[0].sign()).clamp(0, 1)
    return torch.stack(scores).detach()


def test_the_gradient_leads_downhill_and_leaves_the_score_as_it_is(name):
    detector = detector_of(name)
    down, up = (scores_along_the_gradient(detector, step) for step in (-0.02, 0.02))
    np.testing.assert_allclose(down[0], detector.scan(BLENDS).score, rtol=1e-5)
    # A mean over steps: a score jumps whenever the predicted class does, which rounding can decide.
    reached = down[8:].mean(0)
    assert (reached < down[0]).sum() >= 10
    assert (reached < up[8:].mean(0)).sum() >= 9


def test_a_saved_detector_scores_the_same(name, tmp_path):
    detector_of(name).save(tmp_path / "detector")
    loaded = bater.load(tmp_path / "detector", device="cpu")
    np.testing.assert_allclose(loaded.scan(BLENDS).score, detector_of(name).scan(BLENDS).score, rtol=1e-5)
