from functools import partial

import numpy as np
import pytest

from bater.audit import ISCD, Limits, Moments, audit, influence
from bater.audit.confirmation import effective_size, r_hat
from bater.core.errors import InputError
from tests.audit.cases import PRIOR, differences, linear, slope, textbook

numpyro = pytest.importorskip("numpyro")

import jax.numpy as jnp  # noqa: E402
import numpyro.distributions as dist  # noqa: E402

from bater.audit.nuts import NumPyroPosterior  # noqa: E402

EXACT = linear()
EDIT = np.array([0, 2, 1, 1, 3, 0, 1, 1, 1, 1, 0, 1])

pytestmark = pytest.mark.slow


def conjugate_model(traces):
    traces.append(None)
    precision = numpyro.sample("precision", dist.Gamma(PRIOR.shape, PRIOR.rate))
    sigma = numpyro.deterministic("sigma", precision**-0.5)
    prior = dist.MultivariateNormal(PRIOR.mean, precision_matrix=precision * (PRIOR.root.T @ PRIOR.root))
    coefficients = numpyro.sample("coefficients", prior)
    with numpyro.plate("rows", 12):
        numpyro.sample("outcome", dist.Normal(jnp.dot(EXACT.design, coefficients), sigma), obs=EXACT.outcome)


@pytest.fixture(scope="module")
def traces():
    return []


@pytest.fixture(scope="module")
def posterior(traces):
    return NumPyroPosterior(partial(conjugate_model, traces), "outcome", draws=2000)


def test_weighted_draws_and_log_likelihoods_are_those_of_the_closed_form(posterior):
    draws = posterior.sample(EDIT, 0, fresh=True)
    quantiles, marginal = [0.05, 0.5, 0.95], EXACT.marginal(EDIT, np.array([0.0, 1.0]))
    np.testing.assert_allclose(marginal.cdf(np.quantile(slope(draws), quantiles)), quantiles, atol=0.03)
    np.testing.assert_allclose(posterior.log_likelihood(draws), EXACT.log_likelihood(draws))


def test_influence_is_within_its_error_of_the_closed_form(posterior):
    found = influence(posterior, slope)
    exact = differences(lambda at: textbook(EXACT, at)[0][1], np.ones(12))
    assert (np.abs(found.value - exact) < 4 * found.error).all()
    assert found.error.max() < 0.15 * np.abs(exact).max()


def test_an_audit_is_confirmed_by_the_closed_form_and_compiles_nothing_anew(posterior, traces):
    posterior.log_likelihood(posterior.sample(np.ones(12), 0))
    traces.clear()
    finding = audit(Moments(posterior, slope, -1.0), Limits(12, 2), optimiser=ISCD(extra_steps=1))
    assert traces == []
    assert finding.after.converged
    expected = textbook(EXACT, finding.weights)[0][1]
    assert finding.after.mean == pytest.approx(expected, abs=4 * finding.after.error[0])
    assert expected < textbook(EXACT, np.ones(12))[0][1] - 0.1


def test_a_fresh_fit_owes_nothing_to_earlier_ones_and_a_warm_one_goes_on(posterior):
    first = slope(posterior.sample(EDIT, 5, fresh=True))
    assert not np.array_equal(slope(posterior.sample(EDIT, 5)), first)
    np.testing.assert_array_equal(slope(posterior.sample(EDIT, 5, fresh=True)), first)


def test_our_diagnostics_are_numpyros(posterior):
    chains = posterior.sample(EDIT, 0)["sigma"].reshape(2, -1)
    assert r_hat(chains) == pytest.approx(numpyro.diagnostics.split_gelman_rubin(chains))
    halves = np.vstack(np.split(chains, 2, axis=1))
    assert effective_size(chains) == pytest.approx(
        numpyro.diagnostics.effective_sample_size(halves), rel=0.02
    )


def pairs_model():
    numpyro.sample("pairs", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=np.zeros((5, 2)))


def broken_model():
    numpyro.sample("rows", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=np.array([0, np.nan]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((pairs_model, "pair"), "Did you mean 'pairs'"),
        ((pairs_model, "pairs"), "to_event"),
        ((pairs_model, "pairs", 150), "multiples of 100"),
        ((broken_model, "rows"), "NaN"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Out-of-support")
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        NumPyroPosterior(*arguments)


@pytest.mark.parametrize(
    ("latent", "infer"),
    [
        (lambda: dist.Bernoulli(0.5), {}),
        (lambda: dist.Categorical(np.ones(3) / 3), {"enumerate": "parallel"}),
        (lambda: dist.Poisson(2.0), {}),
        (lambda: dist.Binomial(4, 0.5).expand([2]).to_event(1), {}),
    ],
)
def test_a_discrete_latent_is_refused_by_name(latent, infer):
    def model():
        group = numpyro.sample("group", latent(), infer=infer)
        numpyro.sample("y", dist.Normal(jnp.sum(group), 1), obs=np.zeros(3))

    with pytest.raises(InputError, match="'group' is discrete"):
        NumPyroPosterior(model, "y")


def test_discrete_observations_and_a_mixture_that_is_summed_out_are_accepted():
    def model():
        rates = numpyro.sample("rates", dist.Exponential(np.ones(2)).to_event(1))
        mixture = dist.MixtureSameFamily(dist.Categorical(np.ones(2) / 2), dist.Poisson(rates))
        numpyro.sample("y", mixture, obs=np.array([0, 1, 5]))

    assert NumPyroPosterior(model, "y").rows == 3
