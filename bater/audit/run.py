"""A whole audit: search for rows, then judge them by fresh refits."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bater.audit.confirmation import Certificate, Estimate, certify, confirm
from bater.audit.limits import Limits, deleted_rows, repeated_rows
from bater.audit.local import Objective, QuadraticApproximation
from bater.audit.objectives import Decision
from bater.audit.optimisers import ISCD, Optimiser
from bater.audit.posterior import Summary, WeightedPosterior
from bater.core.errors import InputError


class PosteriorObjective(Objective[QuadraticApproximation], Protocol):
    @property
    def posterior(self) -> WeightedPosterior: ...


@dataclass(frozen=True)
class Finding:
    """Rows are counted from 0. Only a decision has a certificate."""

    weights: np.ndarray
    before: Estimate
    after: Estimate
    certificate: Certificate | None

    @property
    def deleted(self) -> np.ndarray:
        return deleted_rows(self.weights)

    @property
    def repeated(self) -> np.ndarray:
        return repeated_rows(self.weights)


def audit(
    objective: PosteriorObjective,
    limits: Limits,
    summary: Summary | None = None,
    optimiser: Optimiser | None = None,
    refits: int = 3,
    seed: int = 0,
) -> Finding:
    """`summary` is what to report, by default the objective's own. The default search is ISCD."""
    posterior, unchanged = objective.posterior, np.ones(limits.rows, int)
    reported = summary or getattr(objective, "summary", None)
    if reported is None:
        raise InputError(f"{type(objective).__name__} has no summary of its own. Give one to report.")
    if limits.rows != posterior.rows:
        raise InputError(f"The limits are for {limits.rows:,} rows, and the model has {posterior.rows:,}.")
    before = confirm(posterior, reported, unchanged, refits, seed)
    weights = (optimiser or ISCD())(objective, limits, seed)
    after = confirm(posterior, reported, weights, refits, seed)
    if not isinstance(objective, Decision):
        return Finding(weights, before, after, None)
    advantages = after if summary is None else confirm(posterior, objective.summary, weights, refits, seed)
    return Finding(weights, before, after, certify(objective, advantages))
