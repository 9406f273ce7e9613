from functools import cache

import numpy as np
import pytest
from scipy.optimize import minimize

from bater.audit import (
    ISCD,
    MMD,
    SGD,
    Adam,
    ExactKL,
    ForwardKL,
    Limits,
    Moments,
    Newton,
    OneStep,
    gaussian_kernel,
)
from bater.audit.exact import Contrast
from bater.audit.frontier import frontier
from bater.audit.local import LinearApproximation
from bater.core.errors import InputError
from tests.audit.cases import linear, slope, textbook, tilted
from tests.audit.exhaustive import all_weights

LIMITS, SEEDS = Limits(12, 3), range(10)
OPTIMISERS = [OneStep(), ISCD(1), ISCD(2), SGD(), Adam(), Newton()]


@cache
def searched(seed):
    """An objective, its value on the unchanged rows, and its minimum over all 2,049 allowed edits."""
    posterior = linear(seed=seed)
    target = tilted(posterior)
    least = min(target.kl_to(posterior.exact(weights)) for weights in all_weights(LIMITS))
    return ExactKL(posterior, target), target.kl_to(posterior.exact(np.ones(12))), least


pytestmark = pytest.mark.slow


def share_of_best_gain(seed, weights):
    objective, start, least = searched(seed)
    return (start - objective.at(weights).value) / (start - least)


@pytest.mark.parametrize(
    ("optimiser", "worst", "mean"),
    [
        (OneStep(), 0.5, 0.85),
        (ISCD(1), 0.5, 0.85),
        (ISCD(2), 0.9, 0.98),
        *((relaxed, 0.8, 0.95) for relaxed in (SGD(), Adam(), Newton())),
    ],
    ids=repr,
)
def test_each_optimiser_gains_most_of_what_exhaustive_search_does(optimiser, worst, mean):
    shares = [share_of_best_gain(seed, optimiser(searched(seed)[0], LIMITS)) for seed in SEEDS]
    assert worst <= min(shares) <= max(shares) <= 1 + 1e-9
    assert np.mean(shares) >= mean


@pytest.mark.parametrize("optimiser", [ISCD(), Adam(steps=15), Newton(steps=5)], ids=repr)
def test_draws_alone_lead_as_near(optimiser):
    objective = ForwardKL(linear(draws=10_000), searched(0)[0].target.sample(10_000, 1))
    assert share_of_best_gain(0, optimiser(objective, LIMITS)) > 0.8


@pytest.mark.parametrize(
    "aim",
    [
        lambda posterior: Moments(posterior, slope, 2.0),
        lambda posterior: MMD(posterior, slope, np.linspace(1.5, 2.5, 20), gaussian_kernel(1.5)),
    ],
)
def test_moments_and_the_mmd_pull_the_mean_nearly_as_far_as_it_can_go(aim):
    posterior = linear(draws=1000)

    def gain(weights):
        return textbook(posterior, weights)[0][1] - textbook(posterior, np.ones(12))[0][1]

    assert gain(ISCD()(aim(posterior), LIMITS)) > 0.8 * max(map(gain, all_weights(LIMITS)))


@pytest.mark.parametrize("seed", range(4))
def test_the_commands_search_finds_the_best_edit_at_each_budget(seed):
    posterior, edits = linear(seed=seed), all_weights(LIMITS)
    slopes = np.array([textbook(posterior, weights)[0][1] for weights in edits])
    for budget, weights in enumerate(frontier(Contrast(posterior, np.array([0, 1])), LIMITS)):
        least = slopes[np.abs(edits - 1).sum(1) <= budget].min()
        assert textbook(posterior, weights)[0][1] == pytest.approx(least)
    assert budget == 3


@pytest.mark.parametrize("optimiser", [SGD(), Adam(), Newton()], ids=repr)
def test_the_relaxed_minimum_is_scipys(optimiser):
    objective, start, _ = searched(0)
    found = minimize(
        lambda moves: objective.at(1 + moves[:12] - moves[12:]).value,
        np.zeros(24),
        bounds=[(0, 1)] * 24,
        constraints={"type": "ineq", "fun": lambda moves: 3 - moves.sum()},
    )
    ours = objective.at(optimiser.relaxed(objective, LIMITS)).value
    assert ours == pytest.approx(found.fun, abs=0.01 * (start - found.fun))


@pytest.mark.parametrize("optimiser", OPTIMISERS, ids=repr)
@pytest.mark.parametrize("max_repeats", [1, 3])
def test_each_optimiser_respects_the_limits_when_they_shut_out_its_favourite_rows(optimiser, max_repeats):
    objective = searched(0)[0]
    protected = optimiser(objective, Limits(12, 2, max_repeats)) != 1
    weights = optimiser(objective, Limits(12, 4, max_repeats, protected))
    assert protected.any()
    assert (weights[protected] == 1).all()
    assert set(weights) <= set(range(max_repeats + 1))
    assert 0 < np.abs(weights - 1).sum() <= 4


class Overshooting:
    """The steepest row is so stiff that a whole step makes matters worse."""

    def at(self, weights, seed):
        stiffness, best = np.array([100, 1]), np.array([1.2, 2.0])
        return LinearApproximation(stiffness @ (weights - best) ** 2, 2 * stiffness * (weights - best))


def test_iscd_takes_back_a_bad_move_and_tries_another():
    assert ISCD(1)(Overshooting(), Limits(2, 1)).tolist() == [1, 2]


@pytest.mark.parametrize(
    "make", [lambda: ISCD(3), lambda: SGD(rate=-1), lambda: Adam(steps=0), lambda: Newton(damping=2)]
)
def test_impossible_settings_are_refused(make):
    with pytest.raises(InputError):
        make()
