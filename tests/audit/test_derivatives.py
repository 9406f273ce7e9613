import tracemalloc
from functools import partial

import numpy as np
import pytest

from bater.audit import (
    ISCD,
    MMD,
    Decision,
    Draws,
    ExactKL,
    ForwardKL,
    Limits,
    Moments,
    Newton,
    WeightedPosterior,
    feature_kernel,
    gaussian_kernel,
    influence,
)
from bater.audit.exact import Contrast
from bater.core.errors import InputError
from tests.audit.cases import (
    differences,
    hessian_of,
    linear,
    log_evidence,
    logistic,
    second_differences,
    slope,
    textbook,
    tilted,
    uneven_weights,
)

WEIGHTS = uneven_weights(12)
SLOPE = np.array([0.0, 1.0])

pytestmark = pytest.mark.slow


def assert_derivatives(local, function, weights, share):
    """Check the derivatives against central differences, each to within `share` of its largest entry."""
    gradient, hessian = differences(function, weights), second_differences(function, weights)
    np.testing.assert_allclose(local.gradient, gradient, rtol=0, atol=share * np.abs(gradient).max())
    np.testing.assert_allclose(hessian_of(local), hessian, rtol=0, atol=share * np.abs(hessian).max())
    np.testing.assert_allclose(local.hessian_diagonal, np.diagonal(hessian_of(local)), atol=1e-12)


def test_the_exact_kl_has_the_derivatives_of_its_value():
    objective = ExactKL(linear(), tilted(linear()))
    assert_derivatives(objective.at(WEIGHTS), lambda at: objective.at(at).value, WEIGHTS, 1e-5)


def test_the_exact_kl_has_the_curvature_of_the_log_evidence():
    hessian = hessian_of(ExactKL(linear(), tilted(linear())).at(WEIGHTS))
    np.testing.assert_allclose(
        hessian, second_differences(partial(log_evidence, linear()), WEIGHTS), atol=1e-5
    )
    assert np.linalg.eigvalsh(hessian).min() > -1e-12


def test_the_sampled_kl_has_the_derivatives_of_the_closed_form():
    posterior, target = linear(draws=400_000), tilted(linear())
    local = ForwardKL(posterior, target.sample(400_000, 1)).at(WEIGHTS, 0)
    assert_derivatives(local, lambda at: target.kl_to(posterior.exact(at)), WEIGHTS, 0.02)


def test_sampled_moments_have_the_derivatives_of_the_closed_form():
    posterior, target = linear(draws=400_000), np.array([0.0, 1.5])
    local = Moments(posterior, lambda draws: draws["coefficients"], target).at(WEIGHTS, 0)

    def distance(at):
        return ((textbook(posterior, at)[0] - target) ** 2).sum()

    assert local.value == pytest.approx(distance(WEIGHTS), rel=0.01)
    assert_derivatives(local, distance, WEIGHTS, 0.04)


def test_a_decision_has_the_derivatives_of_the_closed_form():
    posterior, payoffs = linear(draws=400_000), np.array([[1.0, 0.0, 2.0], [0.0, 1.0, -1.0]])
    local = Decision(posterior, lambda draws: draws["coefficients"] @ payoffs, 1, 0.3).at(WEIGHTS, 0)

    def distance(at):
        first, wanted, last = textbook(posterior, at)[0] @ payoffs
        return (first - wanted + 0.3) ** 2 + (last - wanted + 0.3) ** 2

    assert_derivatives(local, distance, WEIGHTS, 0.04)


def test_the_mmd_has_the_derivatives_of_its_value_on_reweighted_draws():
    posterior, target = linear(draws=300), np.linspace(1, 2, 7)
    draws = posterior.sample(WEIGHTS, 0)
    points, logs = np.append(slope(draws), target), posterior.log_likelihood(draws)
    gram = np.exp(-((points[:, None] - points) ** 2) / (2 * 0.7**2))

    def squared_mmd(at):
        ratios = np.exp(logs @ (at - WEIGHTS))
        signed = np.append(ratios / ratios.sum(), np.full(7, -1 / 7))
        return signed @ gram @ signed

    local = MMD(posterior, slope, target, gaussian_kernel(0.7)).at(WEIGHTS, 0)
    assert local.value == pytest.approx(squared_mmd(WEIGHTS))
    assert_derivatives(local, squared_mmd, WEIGHTS, 1e-4)


def test_the_feature_kernel_gives_the_objective_of_moments():
    posterior, target = linear(draws=300), np.linspace(1, 2, 7)
    by_kernel = MMD(posterior, slope, target, feature_kernel(np.square)).at(WEIGHTS, 0)
    by_moments = Moments(posterior, lambda draws: slope(draws) ** 2, (target**2).mean()).at(WEIGHTS, 0)
    assert by_kernel.value == pytest.approx(by_moments.value)
    np.testing.assert_allclose(by_kernel.gradient, by_moments.gradient)
    np.testing.assert_allclose(hessian_of(by_kernel), hessian_of(by_moments), atol=1e-12)


class TwoLocations(WeightedPosterior):
    """Rows at -1 and +1, each N(location, 1), and a flat prior. Repeating both keeps the mean."""

    rows, values = 2, np.array([-1.0, 1.0])

    def sample(self, weights, seed, fresh=False):
        half = np.random.default_rng(seed).standard_normal(500) / np.sqrt(weights.sum())
        return Draws({"location": np.average(self.values, weights=weights) + np.append(half, -half)})

    def log_likelihood(self, draws):
        return -((draws["location"][:, None] - self.values) ** 2) / 2


def test_only_the_characteristic_kernel_tells_apart_two_posteriors_of_one_mean():
    posterior, wide, narrow = TwoLocations(), np.ones(2), np.full(2, 8.0)
    target = posterior.sample(narrow, 1)["location"]

    def squared_mmd(kernel, weights):
        return MMD(posterior, lambda draws: draws["location"], target, kernel).at(weights, 0).value

    def overlap(variance):  # the kernel's mean over a centred normal difference
        return 0.5 / np.sqrt(0.5**2 + variance)

    assert squared_mmd(feature_kernel(lambda points: points), wide) == pytest.approx(0, abs=1e-12)
    expected = overlap(2 / 2) - 2 * overlap(1 / 2 + 1 / 16) + overlap(2 / 16)
    assert squared_mmd(gaussian_kernel(0.5), wide) == pytest.approx(expected, rel=0.2)
    assert squared_mmd(gaussian_kernel(0.5), narrow) < expected / 50


@pytest.mark.parametrize("case", [linear, logistic])
def test_a_contrast_has_the_derivatives_of_its_value(case):
    objective = Contrast(case(12), SLOPE)
    assert_derivatives(objective.at(WEIGHTS), objective.value, WEIGHTS, 2e-3)


@pytest.mark.parametrize("step", [-1, 1])
def test_a_linear_contrast_foresees_each_whole_move_exactly(step):
    posterior = linear(prior=None)
    x, y = posterior.design[:, 1], posterior.outcome
    edits = np.ones(12, int) + step * np.eye(12, dtype=int)
    expected = [np.polyfit(x.repeat(w), y.repeat(w), 1)[0] - np.polyfit(x, y, 1)[0] for w in edits]
    np.testing.assert_allclose(Contrast(posterior, SLOPE).at(np.ones(12)).change(step), expected)


def test_influence_is_the_derivative_of_the_mean_and_its_error_is_the_spread_between_seeds():
    posterior = linear(30, draws=4000)
    exact = differences(lambda at: textbook(posterior, at)[0][1], np.ones(30))
    each = [influence(posterior, slope, seed=seed) for seed in range(40)]
    standardised = np.array([(one.value - exact) / one.error for one in each])
    assert standardised.mean() == pytest.approx(0, abs=0.2)
    assert standardised.std() == pytest.approx(1, abs=0.2)
    assert np.mean([one.error for one in each]) < 0.1 * np.abs(exact).mean()


def test_influence_on_a_vector_has_a_column_for_each_entry():
    both = influence(linear(), lambda draws: draws["coefficients"])
    np.testing.assert_allclose(both.value[:, 1], influence(linear(), slope).value)
    np.testing.assert_allclose(both.error[:, 1], influence(linear(), slope).error)


@pytest.mark.parametrize("optimiser", [ISCD(extra_steps=0), Newton(steps=1)])
def test_no_matrix_of_rows_by_rows_is_formed(optimiser):
    posterior = linear(20_000, draws=50)
    tracemalloc.start()
    for objective in (ExactKL(posterior, tilted(posterior)), Moments(posterior, slope, 0.0)):
        optimiser(objective, Limits(20_000, 2))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20_000**2 / 4  # a quarter of a byte for each pair


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Moments(linear(), slope, [0, 1]).at(WEIGHTS, 0), "1 values a draw, and the target 2"),
        (lambda: Moments(linear(), slope, np.nan), "NaN"),
        (lambda: Moments(linear(), lambda draws: slope(draws).mean(), 0).at(WEIGHTS, 0), "each of the 2,000"),
        (lambda: influence(linear(), lambda draws: slope(draws) * np.inf), "infinite"),
        (lambda: influence(linear(draws=10), slope), "at least 80 draws"),
        (lambda: influence(linear(200_000), slope), "past the limit"),
        (lambda: Decision(linear(), slope, 0, 1.0).at(WEIGHTS, 0), "two actions"),
        (lambda: Decision(linear(), slope, 0, 0.0), "margin"),
        (lambda: MMD(linear(), slope, np.zeros(9000), gaussian_kernel(1)), "8,000 draws"),
        (lambda: MMD(linear(), slope, np.zeros((5, 2)), gaussian_kernel(1)).at(WEIGHTS, 0), "the target 2"),
        (lambda: Contrast(linear(), [1]), "2 numbers"),
        (lambda: gaussian_kernel(0), "positive"),
        (lambda: ExactKL(linear(), linear(prior=None).prior), "proper"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
