"""`audit`, which searches for rows to delete or repeat and confirms their effect by independent refits."""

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
    """The result of `audit`: the rows to change, and the summary's posterior before and after.

    Attributes:
        weights: The number of copies of each row, as integers of shape (rows,).
        before: The estimate on the unchanged data.
        after: The estimate at `weights`.
        certificate: Whether the wanted action has become the best. It is None unless the objective is a
            `Decision`.
    """

    weights: np.ndarray
    before: Estimate
    after: Estimate
    certificate: Certificate | None

    @property
    def deleted(self) -> np.ndarray:
        """The positions of the deleted rows, counted from 0."""
        return deleted_rows(self.weights)

    @property
    def repeated(self) -> np.ndarray:
        """The positions of the repeated rows, counted from 0, each listed once for each extra copy."""
        return repeated_rows(self.weights)


def audit(
    objective: PosteriorObjective,
    limits: Limits,
    summary: Summary | None = None,
    optimiser: Optimiser | None = None,
    refits: int = 3,
    seed: int = 0,
) -> Finding:
    """Search for the rows whose deletion or repetition lowers an objective, and confirm by fresh refits.

    No search tries every set of rows, so a small effect is no proof that the model is robust.

    Args:
        objective: What to minimise: `Decision`, `Moments`, `MMD`, `ForwardKL`, `ExactKL` or `Contrast`.
        limits: The weights that may be chosen.
        summary: What to report: a function from `Draws` to an array of shape (draws,) or (draws, K). The
            default is the objective's own summary. `ForwardKL`, `ExactKL` and `Contrast` have none.
        optimiser: The search: `OneStep`, `ISCD`, `SGD`, `Adam` or `Newton`. The default is `ISCD()`.
        refits: The number of independent refits behind each estimate, at least 2.
        seed: The seed from which those of the search and of the refits are derived.

    Returns:
        The weights that were found, the estimates before and after, and for a `Decision` its certificate.

    Raises:
        InputError: There is no summary to report, `limits` is for another number of rows than the model
            has, or `confirm` or the objective refuses its input.

    Example:
        >>> import numpy as np
        >>> from bater.audit import ConjugateRegression, Contrast, Limits, audit
        >>> treated = np.arange(12) % 2
        >>> profit = np.array([3, 1, 4, 2, 3, 30, 5, 2, 4, 1, 3, 2.0])
        >>> posterior = ConjugateRegression(np.column_stack([np.ones(12), treated]), profit)
        >>> effect = lambda draws: draws["coefficients"][:, 1]
        >>> finding = audit(Contrast(posterior, [0, 1]), Limits(12, budget=1), summary=effect)
        >>> finding.deleted
        array([5])
        >>> round(finding.before.mean[0]), round(finding.after.mean[0])
        (3, -2)
    """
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
