"""How few households must be deleted or repeated for microcredit to seem to raise profits?

    python examples/microcredit.py microcredit.csv

The table is the trial of Angelucci, Karlan and Zinman (2015), with the columns treatment and profit. The case
is that of Carreau, Naveiro and Caballero (arXiv 2503.04480).
"""

import argparse
import sys
from functools import partial
from itertools import product

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from bater import InputError
from bater.audit import ISCD, ConjugateRegression, Contrast, Draws, ForwardKL, Limits, confirm
from bater.audit.nuts import NumPyroPosterior
from bater.audit.table import read_table

WISHED_EFFECT = 10_000


def model(treatment: np.ndarray, profit: np.ndarray) -> None:
    base, effect, log_noise = (
        numpyro.sample(name, dist.StudentT(3, 0, 1000)) for name in ("base", "effect", "log_noise")
    )
    numpyro.sample("profit", dist.Normal(base + effect * treatment, jnp.exp(log_noise)), obs=profit)


def effect_of(draws: Draws) -> np.ndarray:
    return draws["effect"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--budgets", type=int, nargs="+", default=[1, 20])
    parser.add_argument("--draws", type=int, default=1000, help="draws for each of the two chains")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    households = read_table(args.table, ["treatment", "profit"])
    treatment, profit = households.to_numpy().T
    each_limits = [Limits(len(households), budget, max_repeats=2) for budget in args.budgets]

    def posterior_of(profit: np.ndarray) -> NumPyroPosterior:
        return NumPyroPosterior(partial(model, treatment, profit), "profit", draws=args.draws)

    unchanged, posterior = np.ones(len(households)), posterior_of(profit)
    print(f"The effect on profit\nbefore: {confirm(posterior, effect_of, unchanged, seed=args.seed)}")
    wished = posterior_of(profit + WISHED_EFFECT * treatment).sample(unchanged, args.seed)
    # The priors hardly matter, so the search may use a flat one in closed form. NUTS still judges its rows.
    flat = ConjugateRegression(np.column_stack([np.ones_like(treatment), treatment]), profit)
    aims = {"wished posterior": ForwardKL(posterior, wished), "largest effect": Contrast(flat, [0, -1])}
    for (aim, objective), limits in product(aims.items(), each_limits):
        weights = ISCD(order=2)(objective, limits, args.seed)
        print(f"\nToward the {aim}, with a budget of {limits.budget}")
        print(f"after:  {confirm(posterior, effect_of, weights, seed=args.seed)}")
        print(f"delete lines {households.index[weights == 0].tolist()}")
        print(f"repeat lines {households.index[weights == 2].tolist()}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
