"""Building a regression's design matrix, and refusing predictors that leave the fit undetermined."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from bater.audit.linear import triangle
from bater.audit.table.cells import fold, quote
from bater.audit.table.variables import Categories
from bater.core.errors import InputError, did_you_mean, listing

MOST_COEFFICIENTS = 200
MOST_CELLS = 20_000_000  # rows x coefficients
SPARE_ROWS = 2  # with fewer beyond the number of coefficients, the posterior has no mean
# Shares of a column's standard deviation: the error of float64 arithmetic, and fine and coarse rounding.
_EXACT, _FINE, _COARSE = 1e-9, 1e-3, 0.2
_FLOAT32_DIGITS = 9


@dataclass(frozen=True)
class Term:
    """A numeric predictor, or one level of a category against its `baseline`."""

    column: str
    level: str | None = None
    baseline: str | None = None

    def __str__(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"


@dataclass(frozen=True)
class Design:
    """A design matrix: the intercept, then each term standardised. `scales` has their standard deviations."""

    matrix: np.ndarray
    terms: list[Term]
    scales: np.ndarray

    def direction(self, term: Term) -> np.ndarray:
        """Return the vector whose dot product with the coefficients is the term's effect in table units."""
        return np.append(0, np.array([each == term for each in self.terms]) / self.scales)

    def term_named(self, name: str) -> Term:
        """Return the term that `name` refers to, which is a predictor's name or COLUMN=LEVEL."""
        for same in (str.strip, fold):
            found = [term for term in self.terms if same(name) in (same(term.column), same(str(term)))]
            if len(found) == 1:
                return found[0]
        if found:
            raise InputError(f"--flip must name one level of {quote(name)}, as in {quote(str(found[0]))}.")
        if any(fold(name) == fold(f"{term.column}={term.baseline}") for term in self.terms):
            raise InputError(
                f"{quote(name)} is the baseline, which has no coefficient. Flip another level: "
                "its effect against the baseline changes sign exactly when the baseline's against it does. "
                "Or choose another baseline with --baseline COL=LEVEL."
            )
        known = [str(term) for term in self.terms]
        raise InputError(
            f"--flip is {quote(name)}, which is not among the predictors.{did_you_mean(name, known)} "
            f"They are {listing(map(quote, known))}."
        )


def build_design(predictors: Mapping[str, np.ndarray | Categories], rows: int) -> Design:
    """Build the standardised design matrix, with a column for each level of a category but its baseline."""
    _require_size(predictors, rows)
    columns: dict[Term, np.ndarray] = {}
    for name, variable in predictors.items():
        require_varying(name, variable)
        if isinstance(variable, Categories):
            baseline, *levels = variable.levels
            for code, level in enumerate(levels, 1):
                columns[Term(name, level, baseline)] = variable.codes == code
        else:
            columns[Term(name)] = variable
    values = np.column_stack(list(columns.values())).astype(np.float64)
    # Standardised, or a column such as a timestamp would look like the intercept.
    values -= values.mean(0)
    ranges = np.ptp(values, axis=0)
    scales = (values / ranges).std(0) * ranges
    design = Design(np.column_stack([np.ones(rows), values / scales]), list(columns), scales)
    steps = [_rounding_step(column) if term.level is None else 0 for term, column in columns.items()]
    _refuse_collinear(design, np.array(steps))
    return design


def require_varying(name: str, variable: np.ndarray | Categories) -> None:
    """Raise an InputError if the column is constant."""
    if not np.ptp(variable.codes if isinstance(variable, Categories) else variable):
        raise InputError(f"Column {quote(name)} is constant, so a regression can learn nothing from it.")


def _require_size(predictors: Mapping[str, np.ndarray | Categories], rows: int) -> None:
    levels = {name: len(each.levels) for name, each in predictors.items() if isinstance(each, Categories)}
    width = 1 + len(predictors) + sum(count - 2 for count in levels.values())
    cause = "".join(f" {quote(name)} has {count:,} levels." for name, count in levels.items() if count > 2)
    if rows < width + SPARE_ROWS:
        raise InputError(
            f"{width:,} coefficients need {width + SPARE_ROWS:,} rows or more, and there are {rows:,}.{cause}"
        )
    if width > MOST_COEFFICIENTS or rows * width > MOST_CELLS:
        raise InputError(
            f"The model has {width:,} coefficients and {rows:,} rows. The limits are {MOST_COEFFICIENTS} "
            f"coefficients, and {MOST_CELLS:,} for rows x coefficients.{cause}"
        )


def _rounding_step(values: np.ndarray) -> float:
    """Return the step to which the values may be rounded: in decimals, significant digits or float32."""
    sizes = np.unique(np.abs(values[values != 0]))
    powers = 10 ** np.floor(np.log10(sizes))

    def step_of(numbers: np.ndarray) -> float:
        steps = (10.0**-places for places in range(_FLOAT32_DIGITS))
        return next(
            (step for step in steps if np.allclose(np.rint(numbers / step) * step, numbers, 1e-14, 0)), 0
        )

    if (decimal := step_of(sizes)) == 1:
        return 1
    digits, fractions = step_of(sizes / powers), np.frexp(sizes)[0]
    # A float32 is written either with its few digits, or with all those of the equal float64.
    single = bool(digits) or np.allclose(fractions.astype(np.float32), fractions, 1e-14, 0)
    return float(max(decimal, digits * powers.mean(), single * np.finfo(np.float32).eps * sizes[-1]))


def _rounding_error(weights: np.ndarray, steps: np.ndarray, scales: np.ndarray) -> float:
    """Return how much rounding may leave of a weighted sum of standardised columns that is truly constant.

    A coarse column may be exact, as a year is beside its square. So its step counts only if all are alike.
    """
    errors = weights * steps / scales
    if errors.max() < 3 * errors.min() and np.linalg.norm(errors) < _COARSE:
        return float(np.linalg.norm(errors) / 2)
    return 0 if (steps == 1).all() else float(np.linalg.norm(errors[steps < _FINE * scales]) / 2)


def _refuse_collinear(design: Design, steps: np.ndarray) -> None:
    """Raise InputError if a column follows from the earlier ones, exactly or but for their rounding."""
    root, rows = triangle(design.matrix[:, 1:]), len(design.matrix)
    for place in range(1, len(root)):
        weights = np.append(np.abs(solve_triangular(root[:place, :place], root[:place, place])), 1)
        residual = abs(root[place, place]) / np.sqrt(rows - place - 1)
        parts = np.flatnonzero(weights > max(3 * residual, 1e-6 * weights.max()))
        if len(parts) < 2:
            continue
        if residual <= max(_EXACT, _rounding_error(weights[parts], steps[parts], design.scales[parts])):
            others = dict.fromkeys(design.terms[each].column for each in parts if each != place)
            raise InputError(
                f"{quote(str(design.terms[place]))} is collinear with {listing(map(quote, others))}"
                f"{' but for rounding' * bool(residual > _EXACT)}, so their effects cannot be told apart. "
                "Leave one of them out."
            )
