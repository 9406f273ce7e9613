from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import zscore

from bater.fitting.heads import CLEAN, Rows, fit_heads, summed_odds

CHANNELS = 60


def rows(plain_shift, channel_shift, count=150):
    """Rows with one ordinary feature, followed by many features of single channels."""
    values = np.random.default_rng(0).normal(3, 2, (2 * count, 1 + CHANNELS))
    values[count:] += 2 * np.array([plain_shift, *[channel_shift] * CHANNELS])
    kinds, sources = np.repeat([CLEAN, "attack"], count), np.tile(np.arange(count), 2)
    return Rows(values, kinds, sources, np.arange(1 + CHANNELS) > 0)


def test_channels_that_say_nothing_get_next_to_no_weight_and_those_that_do_get_it():
    ((idle, _),) = fit_heads(rows(2, 0), "one")
    ((telling, _),) = fit_heads(rows(0, 0.3), "one")
    assert idle[0] == pytest.approx(1, abs=0.25)  # the shift over the variance
    assert np.linalg.norm(idle[1:]) < 0.1
    assert telling[1:].mean() == pytest.approx(0.15, abs=0.06)


def test_the_clean_only_score_is_the_soft_maximum_of_the_plain_features_z_scores():
    values = np.random.default_rng(0).normal([1, -5, 0], [2, 0.1, 1], (50, 3))
    clean = Rows(values, np.full(50, CLEAN), np.arange(50), np.array([False, False, True]))
    scores = summed_odds(fit_heads(clean, "clean_only"), values)
    np.testing.assert_allclose(scores, logsumexp(zscore(values[:, :2]), 1))


def test_a_head_from_four_successes_does_not_learn_their_accidents():
    rng, shift, spreads = np.random.default_rng(0), np.array([2.0, *[0.0] * 11]), []
    for _ in range(20):
        values = np.concatenate([rng.normal(size=(300, 12)), rng.normal(shift, size=(4, 12))])
        few = Rows(values, np.repeat([CLEAN, "attack"], [300, 4]), np.arange(304), np.zeros(12, bool))
        ((weights, _),) = fit_heads(few, "per_attack")
        spreads.append(np.linalg.norm(weights))
        assert weights @ shift > 0
    # The true log odds have weights of length 2. Longer ones would drown the other heads' odds.
    assert max(spreads) < 2


def test_the_invariance_penalty_gives_the_minimum_of_its_stated_loss():
    rng, invariance = np.random.default_rng(0), 0.5
    clean = rng.normal(size=(100, 3))
    # A corruption moves the first feature, as the attack does.
    values = np.vstack(
        [clean, clean + rng.normal(size=(100, 1)) * [2, 0.3, 0], rng.normal([2, 1, 0], size=(100, 3))]
    )
    given = Rows(values, np.repeat([CLEAN, CLEAN, "attack"], 100), np.tile(range(100), 3), np.zeros(3, bool))

    def loss(parameters):
        original, corrupted, attacked = (values @ parameters[:3] + parameters[3]).reshape(3, 100)
        log_loss = np.logaddexp(0, [original, corrupted]).mean() / 2 + np.logaddexp(0, -attacked).mean() / 2
        ridge = np.square(parameters[:3] * values[:200].std(0)).sum() / (2 * 10 * len(values))
        return log_loss + ridge + invariance * np.var([original, corrupted], axis=0).mean()

    ((weights, bias),) = fit_heads(replace(given, invariance=invariance), "one")
    assert [*weights, bias] == pytest.approx(minimize(loss, np.zeros(4)).x, abs=2e-3)
    assert weights[0] < fit_heads(given, "one")[0][0][0] / 2


@pytest.mark.parametrize("count", [3, 150])
def test_a_signal_of_channels_alone_can_be_fitted(count):
    only = replace(rows(0, 1, count), of_channel=np.ones(1 + CHANNELS, bool))
    assert only.aucs(summed_odds(fit_heads(only, "one"), only.values))["attack"] > 0.99


def test_a_higher_weight_of_the_clean_images_lowers_the_odds_by_as_much():
    plain = rows(1, 0, 5000)
    plain = replace(plain, values=plain.values[:, :1], of_channel=np.zeros(1, bool))
    ((_, even),), ((_, strict),) = (
        fit_heads(replace(plain, clean_weight=each), "one") for each in (0.5, 0.9)
    )
    assert even - strict == pytest.approx(np.log(9), abs=0.1)


def test_for_a_low_rate_a_head_that_learnt_accidents_is_scaled_down():
    idle = replace(rows(0, 0, 60), of_channel=np.zeros(1 + CHANNELS, bool))
    fresh = np.random.default_rng(1).normal(3, 2, (500, 1 + CHANNELS))
    plain, scaled = (
        summed_odds(fit_heads(replace(idle, clean_weight=each), "one"), fresh) for each in (0.9, 0.98)
    )
    assert plain.std() > 3
    assert scaled.std() < 1
    assert scaled.mean() == pytest.approx(np.log(0.02 / 0.98), abs=1)
