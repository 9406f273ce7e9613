"""Small regressions, and their posteriors by the textbook's formulas."""

import numpy as np
from scipy.special import expit, gammaln

from bater.audit import ConjugateRegression, LaplaceLogistic, NormalInverseGamma

PRIOR = NormalInverseGamma(np.array([0.5, -0.5]), np.array([[1.0, 0.3], [0.0, 0.8]]), 3.0, 2.0)


def design_of(rows, rng):
    return np.column_stack([np.ones(rows), rng.normal(size=rows)])


def linear(rows=12, seed=0, draws=2000, prior=PRIOR):
    rng = np.random.default_rng(seed)
    design = design_of(rows, rng)
    return ConjugateRegression(design, design @ [1.0, 0.5] + rng.normal(size=rows), prior, draws)


def logistic(rows=40, seed=0, draws=2000):
    rng = np.random.default_rng(seed)
    design = design_of(rows, rng)
    return LaplaceLogistic(design, rng.random(rows) < expit(design @ [0.3, 1.0]), 2.0, draws)


def uneven_weights(rows):
    return np.random.default_rng(1).uniform(0.3, 1.9, rows)


def tilted(posterior, by=0.6):
    """The posterior that a steeper slope would have given."""
    outcome = posterior.outcome + by * posterior.design[:, 1]
    return ConjugateRegression(posterior.design, outcome, posterior.prior).exact(np.ones(posterior.rows))


def slope(draws):
    return draws["coefficients"][:, 1]


def textbook(posterior, weights):
    """The mean, precision, shape and rate, by the normal equations."""
    x, y, prior = posterior.design, posterior.outcome, posterior.prior
    before = prior.root.T @ prior.root
    precision = before + x.T @ np.diag(weights) @ x
    mean = np.linalg.solve(precision, before @ prior.mean + x.T @ (weights * y))
    squares = weights @ y**2 + prior.mean @ before @ prior.mean - mean @ precision @ mean
    return mean, precision, prior.shape + weights.sum() / 2, prior.rate + squares / 2


def log_evidence(posterior, weights):
    """The log evidence, up to a constant.

    Its gradient in the weights is the rows' mean log likelihood, and its Hessian their covariance.
    """
    _, precision, shape, rate = textbook(posterior, weights)
    of_rows = -weights.sum() * np.log(2 * np.pi) / 2
    return of_rows - np.linalg.slogdet(precision)[1] / 2 + gammaln(shape) - shape * np.log(rate)


def differences(function, weights, step=1e-4):
    """The function's central differences in each weight, stacked along a first axis."""
    moves = step * np.eye(len(weights))
    return np.array([function(weights + move) - function(weights - move) for move in moves]) / (2 * step)


def second_differences(function, weights):
    return differences(lambda at: differences(function, at, 1e-3), weights, 1e-3)


def hessian_of(local):
    return np.array([local.hessian_times(vector) for vector in np.eye(len(local.gradient))])
