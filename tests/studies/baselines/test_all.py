"""What all baselines must do, on a small real network."""

from functools import cache

import numpy as np
import pytest
import torch

import bater
from bater.detectors.detector import Detector
from bater.models.layers import resolve_layers
from bater.runtime.alarms import LogisticHead
from bater.runtime.calibration import Calibration
from bater.settings import FeatureSettings, SampleSettings
from bater.signals import signal_class
from bater.signals.sampling import Features
from bater.signals.signal import Options, References, Sample
from bater.studies.baselines.mahalanobis_step import STEPS
from tests.detectors.any_recipe import projections_of
from tests.detectors.tiny import build_detector, floats, noise, pictures, regression_of
from tests.signals.measure import by_name, fitted, signals_of

pytestmark = pytest.mark.parametrize(
    "name", ["kd", "lid", "odd", "jtla", "jtla_npp", "mahalanobis", "mahalanobis_step", "dknn", "trust"]
)

SETTINGS = SampleSettings(passes=3, noise_draws=3)
OPTIONS = Options.of(SETTINGS, FeatureSettings())
TRAIN = floats(pictures(60, seed=101))
LABELS = torch.arange(60) % 3
# Halfway between two classes, so that every score has room to fall.
BLENDS = (floats(pictures(12, seed=1)) + floats(pictures(13, seed=2))[1:]) / 2

host = cache(build_detector)


def layers_of(name):
    model = host("bayesian").classifier
    sizes = {layer: model.layer_sizes[layer] for layer in resolve_layers(model.passes[0], [])}
    return signal_class(name).default_layers(sizes)


def built(name, images=TRAIN, labels=LABELS, mode="bayesian", layers=()):
    model, layers = host(mode).classifier, layers or layers_of(name)
    projections = projections_of(name, model, layers, images, labels)
    return fitted(name, model, layers, images, labels, projections, OPTIONS)


@cache
def detector_of(name):
    """A detector whose score reads every feature of every option."""
    sampler, signals = built(name)
    head = LogisticHead(weights=dict.fromkeys(by_name(signals, sampler(TRAIN[:1])), 1.0), bias=0.0)
    changes = {"method": name, "sample": SETTINGS, "signals": {name: layers_of(name)}}
    description = host("bayesian").description.model_copy(
        update=changes | {"regression": regression_of(head)}
    )
    references = References(LABELS, sampler(TRAIN).summaries)
    return Detector(
        description, sampler.models, references, sampler.projections, Calibration(np.zeros(19), 0.05)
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
    sampler, signals = built(name, **case)
    blank = torch.zeros_like(TRAIN[:1])
    images = torch.cat([TRAIN[:3], blank, blank + 1, floats(noise(2))]).requires_grad_()
    assert_finite(by_name(signals, sampler(images)), images)


def test_two_classes_with_one_reference_each(name):
    layers = layers_of(name)
    width = 2 * len(layers) * len(STEPS) if name == "mahalanobis_step" else 36
    rows = torch.rand(5, width, generator=torch.Generator().manual_seed(0)).requires_grad_()
    columns = list(signals_of(name, layers)[name].summaries())
    references = References(torch.arange(2), dict.fromkeys(columns, rows.detach()[:2]))
    signals = signals_of(name, layers, references)
    assert_finite(by_name(signals, Sample(rows[:, :2].log_softmax(1), dict.fromkeys(columns, rows))), rows)


def test_features_do_not_depend_on_the_batch(name):
    sampler, signals = built(name)
    together = by_name(signals, sampler(BLENDS))
    for row in (0, 7):
        for feature, alone in by_name(signals, sampler(BLENDS[row : row + 1])).items():
            assert alone.item() == pytest.approx(together[feature][row].item(), rel=5e-3, abs=5e-3), feature


def test_features_name_an_option_and_a_sampled_layer(name):
    sampler, signals = built(name)
    columns = Features(signals, sampler(TRAIN[:1])).columns
    assert len({column.option for column in columns} - {""}) > 1
    assert {column.layer for column in columns} <= {"", *sampler.layers}
    assert len({column.name for column in columns}) == len(columns)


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
    scores = detector.scan(BLENDS).score
    # Some CPUs round a pass that keeps its graph otherwise, and `odd` divides by differences that small.
    np.testing.assert_allclose(down[0], scores, atol=np.ptp(scores) * (2e-3 if name == "odd" else 1e-5))
    # A mean over steps: a score jumps whenever the predicted class does, which rounding can decide.
    reached = down[8:].mean(0)
    assert (reached < down[0]).sum() >= 10
    assert (reached < up[8:].mean(0)).sum() >= 9


def test_a_saved_detector_scores_the_same(name, tmp_path):
    detector_of(name).save(tmp_path / "detector")
    loaded = bater.load(tmp_path / "detector", device="cpu")
    np.testing.assert_allclose(loaded.scan(BLENDS).score, detector_of(name).scan(BLENDS).score, rtol=1e-5)
