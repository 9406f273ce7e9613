import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import norm

example = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "examples/reactive_regression.py"))
)
RECEIVED, OUTCOME = np.array([[2.5, 0.5]]), np.array([1.0])


@pytest.fixture
def posterior():
    """From few rows, so that the received input has much to say of the slopes."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(12, 2))
    return example.fit(inputs, rng.normal(inputs @ [1.0, 2.0], example.OUTCOME_NOISE))


def draw_slopes(posterior, count, rng):
    return rng.multivariate_normal(posterior.slopes, posterior.root @ posterior.root.T, count)


def test_the_exact_update_is_that_of_importance_sampling_over_slopes_centre_and_input(posterior):
    rng, count = np.random.default_rng(1), 400_000
    centres = rng.normal(posterior.inputs.sum(0) / 13, 13**-0.5, (count, 2))
    slopes, clean = draw_slopes(posterior, count, rng), rng.normal(centres)
    weights = norm.pdf(RECEIVED, clean + example.push(slopes), example.ATTACK_NOISE).prod(1)
    means, found = (slopes * clean).sum(1), example.exact(posterior, RECEIVED)
    assert found.mean[0] == pytest.approx(np.average(means, weights=weights), abs=0.03)
    density = np.average(norm.pdf(OUTCOME, means, example.OUTCOME_NOISE), weights=weights)
    assert found.nll(OUTCOME)[0] == pytest.approx(-np.log(density), abs=0.01)


def test_with_many_draws_and_inputs_onpure_reaches_the_exact_update_and_offpure_does_not(posterior):
    rng = np.random.default_rng(1)
    many = replace(posterior, inputs=rng.normal(posterior.centre, posterior.variance**0.5, (4000, 2)))
    slopes, exact = draw_slopes(posterior, 500, rng), example.exact(posterior, RECEIVED).mean[0]
    online, offline = (example.purified(many, slopes, on, RECEIVED).mean[0] for on in (True, False))
    assert abs(online - exact) < 0.1 < abs(offline - exact)
