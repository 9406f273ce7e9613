import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.optimize import linprog

from bater.audit import Limits
from bater.core.errors import InputError

quickly = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@st.composite
def limits_and_point(draw):
    rows, cap = draw(st.integers(1, 12)), draw(st.integers(1, 4))
    protected = draw(arrays(bool, rows).filter(lambda mask: not mask.all()))
    budget = draw(st.integers(1, int((~protected).sum()) * max(1, cap - 1)))
    values = st.one_of(st.floats(-1e6, 1e6), st.floats(-1, 5), st.sampled_from([0, 0.5, 1, 1.5, 2]))
    return Limits(rows, budget, cap, protected), draw(arrays(float, rows, elements=values))


def assert_feasible(weights, limits):
    assert weights.min() >= 0
    assert weights.max() <= limits.max_repeats
    assert np.abs(weights - 1).sum() <= limits.budget + 1e-9
    assert (weights[limits.protected] == 1).all()


@quickly
@given(limits_and_point())
def test_the_projection_and_its_rounding_are_feasible(case):
    limits, point = case
    projected = limits.project(point)
    assert_feasible(projected, limits)
    np.testing.assert_allclose(limits.project(projected), projected, atol=1e-9)
    rounded = limits.round(projected)
    assert_feasible(rounded, limits)
    assert rounded.dtype.kind == "i"
    assert np.abs(rounded - projected).max() < 1
    assert (limits.round(rounded) == rounded).all()


@quickly
@given(limits_and_point(), st.booleans())
def test_no_feasible_direction_leads_nearer_than_the_projection(case, in_a_metric):
    limits, point = case
    metric = np.linspace(0.2, 5, limits.rows) if in_a_metric else 1.0
    offset = limits.project(point, metric) - 1
    slope = metric * (offset - (point - 1))
    slope /= max(1, np.abs(slope).max())
    # The steepest feasible offset, as its rises and its falls.
    bounds = [(0, room * free) for room in (limits.max_repeats - 1, 1) for free in ~limits.protected]
    best = linprog(np.append(slope, -slope), np.ones((1, 2 * limits.rows)), [limits.budget], bounds=bounds)
    assert slope @ offset <= best.fun + 1e-6


def test_rounding_raises_the_largest_fractions_above_a_half_while_budget_remains():
    weights = np.array([0.4, 1.7, 0.35, 2.0, 1.05])
    assert Limits(5, 3).round(weights).tolist() == [1, 2, 0, 2, 1]
    assert Limits(5, 5).round(weights).tolist() == [0, 2, 0, 2, 1]


def test_once_the_budget_is_spent_only_moves_back_are_allowed():
    limits, weights = Limits(4, 2, 3), np.array([0, 2, 1, 1])
    assert limits.can_move(weights, 1).tolist() == [True, False, False, False]
    assert limits.can_move(weights, -1).tolist() == [False, True, False, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 0), "budget must be a whole number"),
        ((3, 1.5), "budget must be a whole number"),
        ((3, 1, 0), "cap on repeats"),
        ((3, 3, 2, [True, False, False]), "at most 2 changes"),
        ((3, 1, 2, [0, 2]), "a boolean for each"),
    ],
)
def test_impossible_limits_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Limits(*arguments)
