"""The baselines that fit projections before any image is sampled."""

import numpy as np
import pytest
import torch
from sklearn.covariance import EmpiricalCovariance

from bater.models.model import CLASSIFIER
from bater.signals.sampling import Sampler
from bater.studies.baselines.mahalanobis import RIDGES
from bater.studies.baselines.mahalanobis_step import STEPS
from tests.detectors.any_recipe import LABELS, TRAIN, detector_of, projections_of
from tests.detectors.tiny import LAYERS, build_detector, floats, noise, pictures
from tests.signals.measure import by_name, signals_of


def sampled(name, model, projections, images):
    return Sampler({CLASSIFIER: model}, signals_of(name, LAYERS).values(), projections)(images)


@pytest.mark.parametrize("mode", ["bayesian", "unchanged"])
def test_the_mahalanobis_step_matches_a_loop(mode):
    model, images = build_detector(mode).classifier, floats(np.concatenate([pictures(3), noise(2)]))
    network = model.original if mode == "unchanged" else model.passes[0]
    sample = sampled("mahalanobis_step", model, projections_of("mahalanobis_step", model, LAYERS), images)
    found = by_name(signals_of("mahalanobis_step", LAYERS), sample)
    readers = {
        "conv1": lambda batch: network.body.conv1((batch - network.mean) / network.std).mean((2, 3)).double(),
        "logits": lambda batch: network(batch).double(),
    }
    for layer, read in readers.items():
        known = read(TRAIN)
        means = torch.stack([known[label == LABELS].mean(0) for label in range(3)])
        covariance = EmpiricalCovariance().fit(known - means[LABELS]).covariance_
        covariance += RIDGES[0] * covariance.diagonal().mean() * np.eye(len(covariance))
        precision = torch.tensor(np.linalg.inv(covariance))
        for row, image in enumerate(images.split(1)):
            point = image.clone().requires_grad_()
            nearest = min(gap @ precision @ gap for gap in read(point) - means)
            sign = torch.autograd.grad(nearest, point)[0].sign()
            for step in STEPS:
                squares = [float(gap @ precision @ gap) for gap in read(image - step * sign) - means]
                for which, square in {
                    "nearest": min(squares),
                    "predicted": squares[sample.predicted[row]],
                }.items():
                    feature = f"{layer}/mahalanobis@{which},step={step:g}"
                    assert found[feature][row] == pytest.approx(square, rel=2e-3, abs=1e-2), feature


@pytest.mark.parametrize(("references", "fitted_on"), [(20, slice(20, None)), (40, slice(None))])
def test_npp_is_fitted_on_the_images_that_are_not_references_unless_they_are_few(references, fitted_on):
    model = build_detector().classifier
    projections = projections_of("jtla_npp", model, LAYERS, references=np.arange(len(TRAIN)) < references)
    summaries = sampled("jtla_npp", model, projections, TRAIN[fitted_on]).summaries
    for column in ("/npp", "conv1/npp"):  # NPP whitens just the rows that it was fitted on
        values = summaries[column]
        torch.testing.assert_close(
            values.T @ values / len(values), torch.eye(values.shape[1]), atol=1e-3, rtol=0
        )
    torch.testing.assert_close(summaries["logits/npp"], model.logits(TRAIN[fitted_on]).mean(0))


def test_the_step_is_taken_in_inference_mode_too():
    detector, images = detector_of("mahalanobis_step"), pictures(4)
    expected = detector.scan(images).score
    with torch.inference_mode():
        np.testing.assert_array_equal(detector.scan(images).score, expected)
