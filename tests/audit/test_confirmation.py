from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from bater.audit import Decision, Draws, ExactKL, Limits, WeightedPosterior, audit, confirm, influence
from bater.audit.confirmation import certify, effective_size, r_hat
from bater.core.errors import InputError
from tests.audit.cases import linear, logistic, slope, textbook, tilted

pytestmark = pytest.mark.slow


def autoregressive(correlation, shape, seed=0):
    noise = np.random.default_rng(seed).normal(size=shape)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)


class Sticky(WeightedPosterior):
    """A chain of N(mean, 1) that is worth a nineteenth of its length."""

    rows = 1

    def __init__(self, mean=0.0, length=20_000):
        self.mean, self.length, self.calls = mean, length, []

    def sample(self, weights, seed, fresh=False):
        self.calls.append((seed, fresh))
        return Draws({"value": self.mean + autoregressive(0.9, self.length, seed)})

    def log_likelihood(self, draws):
        return draws["value"][:, None].copy()


def value(draws):
    return draws["value"]


def against_nothing(summary):
    return lambda draws: np.column_stack([np.zeros(len(draws)), summary(draws)])


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_effective_size_is_that_of_an_autoregression(correlation):
    expected = 800_000 * (1 - correlation) / (1 + correlation)
    assert effective_size(autoregressive(correlation, (4, 200_000))) == pytest.approx(expected, rel=0.1)


def test_r_hat_sees_chains_that_disagree_or_drift():
    chains = autoregressive(0, (4, 2000))
    assert r_hat(chains) == pytest.approx(1, abs=0.002)
    assert r_hat(chains + np.array([[0], [0], [0], [1]])) > 1.05
    assert r_hat(chains[:1] + np.linspace(0, 2, 2000)) > 1.05
    assert (r_hat(np.full((2, 10), 0.1)), effective_size(np.full((2, 10), 0.1))) == (1, 20)


def test_an_estimate_comes_from_fresh_refits_and_its_error_allows_for_autocorrelation():
    posterior = Sticky()
    estimate = confirm(posterior, value, np.ones(1))
    assert len({seed for seed, fresh in posterior.calls if fresh}) == len(estimate.by_seed) == 3
    assert estimate.error == pytest.approx(np.sqrt(19 / 60_000), rel=0.1)
    assert [*estimate.low, *estimate.high] == pytest.approx([-1.96, 1.96], abs=0.15)
    assert estimate.converged
    assert "NOT CONVERGED" in str(confirm(Sticky(length=200), value, np.ones(1)))


def test_the_error_of_an_interval_is_its_spread_between_seeds():
    each = confirm(Sticky(), value, np.ones(1), refits=100).by_seed
    spread = np.std([one.low for one in each])
    assert np.mean([one.interval_error for one in each]) == pytest.approx(spread, rel=0.25)


def test_the_error_of_an_influence_allows_for_autocorrelation():
    each = [influence(Sticky(), value, seed=seed) for seed in range(60)]
    spread = np.std([one.value for one in each])
    assert np.mean([one.error for one in each]) == pytest.approx(spread, rel=0.25)


def certificate_of(posterior, margin, seed=0, **changes):
    decision = Decision(posterior, against_nothing(value), 0, margin, finite_variance=True)
    return certify(decision, replace(confirm(posterior, decision.summary, np.ones(1), seed=seed), **changes))


def test_a_tie_is_seldom_certified_though_its_estimate_is_on_the_wanted_side_half_the_time():
    assert sum(certificate_of(Sticky(0.0), 0.5, seed).holds for seed in range(100)) <= 2


def test_a_clear_lead_is_certified_unless_the_sampler_is_in_doubt():
    certificate = certificate_of(Sticky(-0.4), 0.5)
    assert certificate.holds
    assert certificate.bound == pytest.approx(0.1 + 2.58 * np.sqrt(19 / 60_000), abs=0.05)
    for symptom in ({"divergences": 1}, {"r_hat": np.array([1.02])}, {"effective_size": np.array([300])}):
        assert (
            str(certificate_of(Sticky(-0.4), 0.5, **symptom))
            == "No certificate: the sampler has not converged."
        )


@pytest.mark.parametrize(
    ("case", "vouched", "reason"),
    [
        (linear, True, "is below the margin"),
        (linear, False, "finite variance"),
        (logistic, True, "approximation"),
    ],
)
def test_only_exact_draws_of_a_finite_variance_certify(case, vouched, reason):
    decision = Decision(case(20), against_nothing(slope), 0, 0.15, finite_variance=vouched)
    certificate = audit(decision, Limits(20, 10)).certificate
    assert reason in certificate.reason
    assert certificate.holds == (case is linear and vouched)


def test_a_finding_reports_the_posteriors_of_the_table_and_of_its_edit():
    posterior = linear(30)
    finding = audit(ExactKL(posterior, tilted(posterior)), Limits(30, 6, 3), slope)
    edit = 1 - np.bincount(finding.deleted, minlength=30) + np.bincount(finding.repeated, minlength=30)
    assert len(finding.deleted) + len(finding.repeated) == 6
    for estimate, weights in ((finding.before, np.ones(30)), (finding.after, edit)):
        assert estimate.mean == pytest.approx(textbook(posterior, weights)[0][1], abs=4 * estimate.error[0])
    assert finding.after.mean > finding.before.mean + 0.1
    assert finding.certificate is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: confirm(linear(), slope, np.full(12, 0.5)), "whole weights"),
        (lambda: confirm(linear(), slope, np.ones(12), refits=1), "at least 2 refits"),
        (lambda: confirm(linear(draws=3), slope, np.ones(12)), "too few"),
        (lambda: audit(ExactKL(linear(), tilted(linear())), Limits(12, 1)), "no summary"),
        (lambda: audit(ExactKL(linear(), tilted(linear())), Limits(11, 1), slope), "for 11 rows"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
