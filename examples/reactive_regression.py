"""How much do onPure and offPure lose against the exact Bayesian update, which a regression allows?

    python examples/reactive_regression.py

The data are simulated: x ~ N(centre, I) in two dimensions, and y = x . slopes + noise. An attacker moves each
new x by EPS along the slopes, which raises the prediction, and adds noise. The defender is sure of neither
the centre nor the slopes, and a received x says something about both. The defences are those of Arce, Naveiro
and Rios Insua (arXiv 2510.09288), and the sizes are our own.
"""

import argparse
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm, sem

ROWS, OUTCOME_NOISE = 100, 2.0
EPS, ATTACK_NOISE = 2.0, 0.3
NODES, NEW_ROWS = 15, 200


@dataclass(frozen=True)
class Posterior:
    """The posterior given the clean rows. The slopes and the centre have independent N(0, I) priors."""

    inputs: np.ndarray
    slopes: np.ndarray
    root: np.ndarray
    centre: np.ndarray
    # Of a new clean input around `centre`, with the doubt about the centre included.
    variance: float


@dataclass(frozen=True)
class Mixture:
    """A mixture of Gaussians over each row's outcome. The arrays broadcast to rows x components."""

    log_weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray | float

    @property
    def mean(self) -> np.ndarray:
        return (np.exp(self.log_weights) * self.means).sum(1)

    def nll(self, outcomes: np.ndarray) -> np.ndarray:
        return -logsumexp(self.log_weights + norm.logpdf(outcomes[:, None], self.means, self.deviations), 1)


def fit(inputs: np.ndarray, outcomes: np.ndarray) -> Posterior:
    covariance = np.linalg.inv(np.eye(2) + inputs.T @ inputs / OUTCOME_NOISE**2)
    slopes, count = covariance @ inputs.T @ outcomes / OUTCOME_NOISE**2, len(inputs) + 1
    return Posterior(inputs, slopes, np.linalg.cholesky(covariance), inputs.sum(0) / count, 1 + 1 / count)


def push(slopes: np.ndarray) -> np.ndarray:
    """Return the attacker's shift of an input. It depends on the slopes, so onPure and offPure differ."""
    return EPS * slopes / np.linalg.norm(slopes, axis=-1, keepdims=True)


def plain(posterior: Posterior, received: np.ndarray) -> Mixture:
    """Predict the outcome as if the received input were clean."""
    variances = OUTCOME_NOISE**2 + ((received @ posterior.root) ** 2).sum(1)
    return Mixture(np.zeros(1), (received @ posterior.slopes)[:, None], np.sqrt(variances)[:, None])


def exact(posterior: Posterior, received: np.ndarray) -> Mixture:
    """Predict by the exact update: the clean input and centre in closed form, the slopes by quadrature."""
    nodes, weights = hermegauss(NODES)
    slopes = posterior.slopes + np.stack(np.meshgrid(nodes, nodes), -1).reshape(-1, 2) @ posterior.root.T
    total = posterior.variance + ATTACK_NOISE**2
    surprise, gain = received[:, None] - push(slopes) - posterior.centre, posterior.variance / total
    log_weights = np.log(np.outer(weights, weights).ravel()) - (surprise**2).sum(2) / (2 * total)
    means = ((posterior.centre + gain * surprise) * slopes).sum(2)
    deviations = np.sqrt(OUTCOME_NOISE**2 + gain * ATTACK_NOISE**2 * (slopes**2).sum(1))
    return Mixture(log_softmax(log_weights, 1), means, deviations)


def purified(posterior: Posterior, slopes: np.ndarray, online: bool, received: np.ndarray) -> Mixture:
    """Predict by onPure or offPure, from draws of the slopes. Training inputs stand in for clean ones."""
    centres = (posterior.inputs + push(slopes)[:, None]).reshape(-1, 2)
    closeness = (received @ centres.T - (centres**2).sum(1) / 2) / ATTACK_NOISE**2
    by_draw = closeness.reshape(len(received), len(slopes), -1)
    log_weights = log_softmax(by_draw, (1, 2)) if online else log_softmax(by_draw, 2) - np.log(len(slopes))
    return Mixture(
        log_weights.reshape(len(received), -1), (slopes @ posterior.inputs.T).ravel(), OUTCOME_NOISE
    )


def predictors(posterior: Posterior, rng: np.random.Generator) -> dict[str, Callable[[np.ndarray], Mixture]]:
    found = {"exact": partial(exact, posterior), "plain": partial(plain, posterior)}
    for draws in (5, 50):
        slopes = posterior.slopes + rng.normal(size=(draws, 2)) @ posterior.root.T
        found[f"onPure, {draws} draws"] = partial(purified, posterior, slopes, True)
        found[f"offPure, {draws} draws"] = partial(purified, posterior, slopes, False)
    return dict(found)


def trial(seed: int) -> pd.DataFrame:
    """Simulate a data set, and return each predictor's NLL, squared error and time on attacked inputs."""
    rng = np.random.default_rng(seed)
    centre, slopes = rng.normal(size=(2, 2))
    inputs = rng.normal(centre, size=(ROWS + NEW_ROWS, 2))
    outcomes = rng.normal(inputs @ slopes, OUTCOME_NOISE)
    received, wanted = rng.normal(inputs[ROWS:] + push(slopes), ATTACK_NOISE), outcomes[ROWS:]
    rows = {}
    for name, predict in predictors(fit(inputs[:ROWS], outcomes[:ROWS]), rng).items():
        found = predict(received)
        seconds = timeit.timeit(partial(_answer, predict, received[:1]), timer=time.process_time, number=20)
        rows[name] = found.nll(wanted).mean(), ((found.mean - wanted) ** 2).mean(), seconds
    return pd.DataFrame(rows, index=["nll", "squared_error", "seconds"]).T


def _answer(predict: Callable[[np.ndarray], Mixture], received: np.ndarray) -> np.ndarray:
    return predict(received).mean


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=100)
    trials = pd.concat(map(trial, range(parser.parse_args().trials)))
    print(
        "| predictor | RMSE | NLL | NLL above the exact one's | time for one input |\n|---|---|---|---|---|"
    )
    for name, own in trials.groupby(level=0, sort=False):
        excess = own["nll"].to_numpy() - trials["nll"][["exact"]].to_numpy()
        cost = own["seconds"].median() / trials["seconds"][["plain"]].median()
        cells = f"{own['squared_error'].mean() ** 0.5:.3f} | {own['nll'].mean():.3f}"
        print(f"| {name} | {cells} | {excess.mean():.4f} +- {sem(excess):.4f} | {cost:.1f} x |")


if __name__ == "__main__":
    main()
