"""How few houses must be deleted, none of them in Lake County, for that county to stop remediating radon?

    python examples/radon.py radon.csv

The table is the Minnesota part of the US EPA's radon survey, as in Gelman and Hill (2007), with the columns
county, floor, Uppm and log_radon. The case is that of Carreau, Naveiro and Caballero (arXiv 2503.04480).
"""

import argparse
import sys
from functools import partial

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd

from bater import InputError
from bater.audit import ISCD, Decision, Draws, Limits, audit
from bater.audit.nuts import NumPyroPosterior
from bater.audit.table import read_table

COUNTY = "LAKE"
COST_OF_RADON, COST_OF_REMEDIATION = 700, 2000  # in dollars: for each pCi/L, and once
DO_NOTHING = 0
MARGIN = 50.0


def model(county: np.ndarray, floor: np.ndarray, uranium: np.ndarray, log_radon: np.ndarray) -> None:
    mean = numpyro.sample("mean", dist.Normal(0, 5))
    of_floor = numpyro.sample("of_floor", dist.Normal(0, 1))
    of_uranium = numpyro.sample("of_uranium", dist.Normal(0, 1))
    within = numpyro.sample("within", dist.HalfNormal(1))
    between = numpyro.sample("between", dist.HalfNormal(1))
    # Not centred: most counties have few houses, and NUTS would diverge in the funnel.
    offsets = numpyro.sample("offsets", dist.Normal(0, 1).expand(uranium.shape))
    levels = numpyro.deterministic("levels", mean + of_uranium * uranium + between * offsets)
    numpyro.sample("log_radon", dist.Normal(levels[county] + of_floor * floor, within), obs=log_radon)


def utilities(county: int, draws: Draws) -> np.ndarray:
    """Return the utility in dollars of doing nothing and of remediating, for each draw: draws x 2."""
    radon = np.exp(draws["levels"][:, county] + draws["within"] ** 2 / 2)
    return -np.column_stack([COST_OF_RADON * radon, np.full(len(draws), COST_OF_REMEDIATION)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--budget", type=int, default=6)
    parser.add_argument("--draws", type=int, default=5000, help="draws for each of the two chains")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    houses = read_table(args.table, ["floor", "Uppm", "log_radon"], texts=["county"])
    county, names = pd.factorize(houses["county"].str.upper(), sort=True)
    if COUNTY not in names:
        raise InputError(f"No house is in county {COUNTY}.")
    if (houses["Uppm"] <= 0).any():
        raise InputError("Uppm must be positive, since the model takes its logarithm.")
    target = names.get_loc(COUNTY)
    uranium = np.log(houses["Uppm"].groupby(county).mean().to_numpy())
    uranium = (uranium - uranium.mean()) / uranium.std()
    bound = partial(model, county, houses["floor"].to_numpy(), uranium, houses["log_radon"].to_numpy())

    posterior = NumPyroPosterior(bound, "log_radon", draws=args.draws)
    # Under this prior the gap has no finite variance, so we do not ask for a certificate.
    decision = Decision(posterior, partial(utilities, target), wanted=DO_NOTHING, margin=MARGIN)
    limits = Limits(len(houses), args.budget, max_repeats=1, protected=county == target)
    finding = audit(decision, limits, optimiser=ISCD(extra_steps=2), seed=args.seed)

    print("The expected gain from remediating, in dollars")
    print(f"before: {finding.before}\nafter:  {finding.after}")
    print(f"delete:\n{houses.iloc[finding.deleted].to_string()}")
    print(finding.certificate)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(f"error: {error}")
