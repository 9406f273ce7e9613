import numpy as np
import pytest
from scipy.stats import betabinom

from bater.core.errors import InputError
from bater.runtime.calibration import Calibration


@pytest.mark.parametrize(("count", "fpr"), [(19, 0.05), (99, 0.01), (99, 0.29), (500, 0.05), (9, 0.99)])
def test_p_values_alarms_and_threshold_follow_the_formula_with_ties(count, fpr):
    rng = np.random.default_rng(0)
    clean, scores = rng.normal(size=count).round(1), np.arange(-40, 41) / 10
    calibration = Calibration(clean, fpr)
    expected = np.array([(1 + (clean >= score).sum()) / (count + 1) for score in scores])
    np.testing.assert_array_equal(calibration.p_values(scores), expected)
    np.testing.assert_array_equal(calibration.flagged(scores), expected <= fpr)
    np.testing.assert_array_equal(calibration.flagged(scores), scores > calibration.threshold)


def test_false_alarms_follow_the_beta_binomial_law():
    rng = np.random.default_rng(1)
    alarms = [Calibration(rng.normal(size=59), 0.05).flagged(rng.normal(size=200)).sum() for _ in range(4000)]
    law = betabinom(200, 3, 57)
    assert np.mean(alarms) == pytest.approx(law.mean(), abs=4 * law.std() / 4000**0.5)
    assert np.std(alarms) == pytest.approx(law.std(), rel=0.06)


def test_a_score_that_is_not_a_number_never_passes_as_clean():
    assert Calibration(np.arange(19.0), 0.05).flagged(np.array([np.nan, np.inf, -np.inf])).all()


@pytest.mark.parametrize(("fpr", "needed"), [(0.05, 19), (0.001, 999), (0.003, 333)])
def test_a_rate_finer_than_the_set_resolves_is_refused_with_the_number_needed(fpr, needed):
    with pytest.raises(InputError, match=f"at least {needed} clean"):
        Calibration(np.arange(needed - 1.0), fpr)
    assert Calibration(np.arange(float(needed)), fpr).flagged(np.array([1e9])).all()
