"""How few sites must be deleted or repeated to reverse an effect in a spatial regression, and where are they?

    python examples/spatial.py --plot sites.png

The data are simulated: outcome = intercept + effect x exposure + field(site) + noise, where the field is a
Gaussian process and the exposure is itself smooth in space. The field's range, and its size against the
noise, are taken as known. The case is from Naveiro's lecture appendix on secure machine learning.
"""

import argparse
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from bater.audit import ISCD, ConjugateRegression, Contrast, Limits, NormalInverseGamma

SITES, EFFECT = 150, 0.4
RANGE, FIELD = 0.2, 1.0  # on the unit square; in deviations of the noise
PRIOR = 10.0  # the deviation of the intercept and the effect, likewise


@dataclass(frozen=True)
class Survey:
    sites: np.ndarray
    exposure: np.ndarray
    outcome: np.ndarray


def correlation(sites: np.ndarray) -> np.ndarray:
    return np.exp(-cdist(sites, sites) / RANGE)


def simulate(seed: int) -> Survey:
    rng = np.random.default_rng(seed)
    sites = rng.uniform(size=(SITES, 2))
    exposure, field = rng.normal(size=(2, SITES)) @ np.linalg.cholesky(correlation(sites)).T
    return Survey(sites, exposure, rng.normal(EFFECT * exposure + FIELD * field))


def regression(survey: Survey) -> ConjugateRegression:
    """Build the regression, with the spatial field among its coefficients. The effect is the second.

    The field cannot be integrated out first: a row's weight needs that row's own likelihood term, and the
    rows are independent only given the field.
    """
    field = FIELD * np.linalg.cholesky(correlation(survey.sites))
    design = np.column_stack([np.ones(SITES), survey.exposure, field])
    root = np.diag([1 / PRIOR, 1 / PRIOR, *np.ones(SITES)])
    return ConjugateRegression(
        design, survey.outcome, NormalInverseGamma(np.zeros(len(root)), root, 1.0, 1.0)
    )


def poison(survey: Survey, budget: int) -> tuple[np.ndarray, list[str]]:
    """Search for row weights, and return them with the effect and its 95% interval before and after."""
    posterior, effect = regression(survey), np.eye(SITES + 2)[1]
    weights = ISCD()(Contrast(posterior, effect), Limits(SITES, budget, max_repeats=2), 0)
    marginals = (posterior.marginal(each, effect) for each in (np.ones(SITES), weights))
    return weights, [
        "{:.2f} ({:.2f} to {:.2f})".format(each.mean(), *each.interval(0.95)) for each in marginals
    ]


def draw_map(survey: Survey, weights: np.ndarray) -> Figure:
    figure = Figure((6.5, 5.5), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.scatter(*survey.sites.T, c=survey.exposure, cmap="cividis"), label="exposure")
    for name, chosen, marker in (("deleted", weights == 0, "s"), ("repeated", weights > 1, "^")):
        axes.scatter(*survey.sites[chosen].T, 170, "none", marker=marker, edgecolors="#d55e00", label=name)
    axes.set(title="Simulated sites", aspect="equal")
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", type=int, default=15)
    parser.add_argument("--repeats", type=int, default=10, help="surveys to simulate, each with its own seed")
    parser.add_argument("--plot", metavar="FILE.png", help="a map of the first survey's chosen sites")
    args = parser.parse_args()
    print("| seed | effect before | after | deleted | repeated |\n|---|---|---|---|---|")
    for seed in range(args.repeats):
        weights, (before, after) = poison(survey := simulate(seed), args.budget)
        print(f"| {seed} | {before} | {after} | {(weights == 0).sum()} | {(weights > 1).sum()} |")
        if args.plot and not seed:
            draw_map(survey, weights).savefig(args.plot)


if __name__ == "__main__":
    main()
