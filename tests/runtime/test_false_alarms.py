import numpy as np
import pytest
from scipy.stats import binomtest, norm

from bater.runtime.calibration import Calibration
from bater.runtime.rates import false_alarm_rate

REPEATS = 1000


@pytest.mark.parametrize(
    ("calibration_images", "images", "fpr", "shift"),
    [
        (500, 7600, 0.05, 0),
        (2000, 6400, 0.05, 0),
        (100, 200, 0.05, 0),
        (500, 1200, 0.01, 0),
        (500, 1000, 0.05, 1),
    ],
)
def test_the_interval_covers_the_rate_of_this_threshold_and_that_of_the_exact_one(
    calibration_images, images, fpr, shift
):
    """Clean scores are standard normal, and a corruption shifts them."""
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(REPEATS):
        calibration = Calibration(rng.normal(size=calibration_images), fpr)
        found = false_alarm_rate(rng.normal(shift, size=images), calibration)
        true = norm.sf([calibration.threshold - shift, norm.isf(fpr) - shift])
        covered += (found["fpr_low"] <= true) & (true <= found["fpr_high"])
    assert (covered / REPEATS >= 0.93).all()
    assert covered[1] / REPEATS < 0.999  # an interval from 0 to 1 would cover too


def test_with_a_huge_calibration_set_it_is_clopper_and_pearsons():
    calibration = Calibration(np.linspace(0, 1, 1_000_001), 0.05)
    found = false_alarm_rate(np.repeat([0.5, 0.99, np.nan], [90, 9, 1]), calibration)
    assert list(found.values()) == pytest.approx([0.1, *binomtest(10, 100).proportion_ci()], abs=1e-6)


def test_without_images_there_is_no_rate():
    assert set(false_alarm_rate(np.zeros(0), Calibration(np.arange(19.0), 0.05)).values()) == {None}


def test_a_rate_of_one_in_a_thousand_holds_on_simulated_scores_and_its_interval_covers():
    rng, rates, covered = np.random.default_rng(0), [], []
    for _ in range(200):
        calibration = Calibration(rng.standard_exponential(9999), 0.001)
        rates.append(np.exp(-calibration.threshold))  # the exact share of such scores above it
        found = false_alarm_rate(rng.standard_exponential(5000), calibration)
        covered.append(found["fpr_low"] <= rates[-1] <= found["fpr_high"])
    # The tenth highest of 9,999 gives a Beta(10, 9990) rate.
    assert np.mean(rates) == pytest.approx(0.001, rel=0.07)
    assert np.std(rates) == pytest.approx(0.001 / 10**0.5, rel=0.2)
    assert np.mean(covered) >= 0.95
