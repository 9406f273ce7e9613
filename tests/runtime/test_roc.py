import numpy as np
import pytest
from scipy.stats import beta, norm
from sklearn.metrics import roc_auc_score, roc_curve

from bater.runtime.rates import detection_metrics, rate, weighted_metrics


def metrics(clean, attacked, resamples=200):
    return detection_metrics(clean, attacked, np.arange(len(attacked)), resamples, np.random.default_rng(0))


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("weighted", [False, True])
def test_metrics_are_scikit_learns_with_ties_and_weights(decimals, weighted):
    rng = np.random.default_rng(decimals)
    scores = np.concatenate([rng.normal(size=300), rng.normal(2, size=80)]).round(decimals)
    truth, weights = np.arange(380) >= 300, rng.exponential(size=380) if weighted else np.ones(380)
    fpr, tpr, _ = roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)
    expected = [
        roc_auc_score(truth, scores, sample_weight=weights),
        *(tpr[fpr <= a].max() for a in (0.01, 0.05, 0.1)),
    ]
    found = weighted_metrics(scores[:300], scores[300:], weights[None, :300], weights[None, 300:])
    np.testing.assert_allclose(found[0], expected)


def test_the_intervals_cover_the_true_metrics_when_copies_resemble_their_sources():
    rng = np.random.default_rng(1)
    truth = {"auc": norm.cdf(1.5 / 2**0.5), "tpr_at_10": norm.sf(norm.isf(0.1) - 1.5)}
    runs = []
    for _ in range(150):
        clean = rng.normal(size=200)
        runs.append(metrics(clean, 1.5 + 0.6 * clean[:60] + 0.8 * rng.normal(size=60)))
    for name, value in truth.items():
        assert np.mean([run[f"{name}_low"] <= value <= run[f"{name}_high"] for run in runs]) >= 0.93
    assert np.mean([run["auc_high"] - run["auc_low"] for run in runs]) < 0.14


def test_twenty_caught_of_twenty_does_not_claim_certainty():
    found = metrics(np.arange(2000.0), np.full(20, 1e6), resamples=4000)
    assert found["auc"] == found["tpr_at_5"] == found["tpr_at_5_high"] == 1
    assert found["tpr_at_5_low"] == pytest.approx(0.025 ** (1 / 20), abs=0.015)


def test_with_no_successful_attack_every_metric_is_null():
    found = metrics(np.arange(9.0), np.array([]))
    assert set(found.values()) == {None}
    assert found.keys() == metrics(np.arange(9.0), np.ones(2)).keys()


def test_a_rate_has_the_clopper_pearson_interval():
    expected = {"r": 0.3, "r_low": beta.ppf(0.025, 3, 8), "r_high": beta.ppf(0.975, 4, 7)}
    assert rate("r", 3, 10) == pytest.approx(expected, abs=1e-6)
    assert rate("r", 0, 0) == dict.fromkeys(expected)
