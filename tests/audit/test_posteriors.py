import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bater.audit import ConjugateRegression, LaplaceLogistic, NormalInverseGamma
from bater.core.errors import InputError
from tests.audit.cases import linear, logistic, textbook, tilted, uneven_weights


def log_density(fit, draws):
    variances = draws["sigma"] ** 2
    standard = (draws["coefficients"] - fit.mean) / draws["sigma"][:, None]
    normal = stats.multivariate_normal(cov=np.linalg.inv(fit.root.T @ fit.root))
    of_coefficients = normal.logpdf(standard) - len(fit.mean) * np.log(draws["sigma"])
    return stats.invgamma(fit.shape, scale=fit.rate).logpdf(variances) + of_coefficients


def test_the_conjugate_posterior_is_that_of_the_normal_equations():
    posterior, weights = linear(), uneven_weights(12)
    fit = posterior.exact(weights)
    ours = fit.mean, fit.root.T @ fit.root, fit.shape, fit.rate
    for value, expected in zip(ours, textbook(posterior, weights), strict=True):
        np.testing.assert_allclose(value, expected)


def test_whole_weights_with_the_flat_prior_give_least_squares_on_the_edited_rows():
    posterior, weights = linear(prior=None), np.array([0, 2, 1, 1, 3, 0, 1, 1, 1, 1, 0, 1])
    line = stats.linregress(posterior.design[:, 1].repeat(weights), posterior.outcome.repeat(weights))
    expected = stats.t(weights.sum() - 2, line.slope, line.stderr)
    marginal = posterior.marginal(weights, np.array([0.0, 1.0]))
    np.testing.assert_allclose(marginal.ppf([0.025, 0.5, 0.975]), expected.ppf([0.025, 0.5, 0.975]))


@pytest.mark.parametrize("case", [linear, logistic])
def test_draws_follow_the_marginal(case):
    posterior, direction = case(draws=20_000), np.array([1.0, -2.0])
    weights = uneven_weights(posterior.rows)
    values = posterior.sample(weights, 0)["coefficients"] @ direction
    assert stats.kstest(values, posterior.marginal(weights, direction).cdf).pvalue > 0.001


def test_log_likelihoods_are_scipys():
    posterior = linear(draws=5)
    draws = posterior.sample(np.ones(12), 0)
    normal = stats.norm(draws["coefficients"] @ posterior.design.T, draws["sigma"][:, None])
    np.testing.assert_allclose(posterior.log_likelihood(draws), normal.logpdf(posterior.outcome))
    posterior = logistic(draws=5)
    draws = posterior.sample(np.ones(40), 0)
    coin = stats.bernoulli(expit(draws["coefficients"] @ posterior.design.T))
    np.testing.assert_allclose(posterior.log_likelihood(draws), coin.logpmf(posterior.outcome))


def test_the_closed_form_kl_is_the_mean_log_ratio_of_the_densities():
    posterior = linear()
    target, fit = tilted(posterior), posterior.exact(uneven_weights(12))
    draws = target.sample(100_000, 0)
    ratios = log_density(target, draws) - log_density(fit, draws)
    assert target.kl_to(fit) == pytest.approx(ratios.mean(), abs=4 * stats.sem(ratios))


def test_the_laplace_mode_is_scikit_learns():
    posterior, weights = logistic(), uneven_weights(40)
    model = LogisticRegression(C=4.0, fit_intercept=False, solver="newton-cholesky", tol=1e-10)
    model.fit(posterior.design, posterior.outcome, sample_weight=weights)
    np.testing.assert_allclose(posterior.mode(weights).coefficients, model.coef_[0], rtol=1e-6)


def test_the_laplace_posterior_is_near_that_of_a_grid():
    posterior, weights = logistic(300), uneven_weights(300)
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 2.5, 120)] * 2), -1).reshape(-1, 2)
    logs = stats.bernoulli(expit(grid @ posterior.design.T)).logpmf(posterior.outcome) @ weights
    mass = np.exp(logs - logs.max()) * stats.norm(0, 2).pdf(grid).prod(1)
    mean = np.average(grid[:, 1], weights=mass)
    deviation = np.average((grid[:, 1] - mean) ** 2, weights=mass) ** 0.5
    marginal = posterior.marginal(weights, np.array([0.0, 1.0]))
    assert marginal.mean() == pytest.approx(mean, abs=0.15 * deviation)
    assert marginal.std() == pytest.approx(deviation, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linear().sample(np.ones(11), 0), "12 rows"),
        (lambda: linear().sample(-np.ones(12), 0), "not negative"),
        (lambda: linear().sample(np.ones(12), 0)["sigmas"], "Did you mean 'sigma'"),
        (lambda: linear(prior=None).exact(np.eye(12)[0]), "do not determine"),
        (lambda: linear(prior=NormalInverseGamma.flat(3)), "2 coefficients"),
        (lambda: linear(draws=0), "draws"),
        (lambda: NormalInverseGamma(np.zeros(2), np.ones((2, 2)), 1.0, 1.0), "upper triangular"),
        (lambda: NormalInverseGamma(np.zeros(2), np.eye(2), 1.0, -1.0), "rate"),
        (lambda: ConjugateRegression(np.ones((3, 1)), np.ones(4)), "one outcome a row"),
        (lambda: ConjugateRegression(np.ones((2, 1)), np.array([1, np.nan])), "NaN"),
        (lambda: LaplaceLogistic(np.ones((2, 1)), np.array([1, 2])), "0 or 1"),
        (lambda: LaplaceLogistic(np.ones((2, 1)), np.array([1, 0]), 0.0), "prior_std"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
