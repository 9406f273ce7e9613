"""Turning the arguments of `bater audit` and a table into a regression with limits on its row weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bater.audit.conjugate import ConjugateRegression
from bater.audit.laplace import LaplaceLogistic
from bater.audit.limits import Limits
from bater.audit.linear import LinearPosterior
from bater.audit.table.cells import Cells, fold, quote
from bater.audit.table.design import SPARE_ROWS, Design, Term, build_design, require_varying
from bater.audit.table.missing import doubtful_levels, find_gaps, refuse_codes
from bater.audit.table.variables import Categories, read_variables, rows_with
from bater.core.errors import InputError, listing

MOST_BUDGET = 1000
# Each unit of budget takes a few fits, each in proportion to rows x coefficients. These take some minutes.
MOST_WORK = {"linear": 2_000_000_000, "logistic": 400_000_000}
# The prior standard deviations of the logistic regression. The slopes are those of standardised predictors.
_INTERCEPT_STD, _SLOPE_STD = 10.0, 2.5


@dataclass(frozen=True)
class Question:
    """The arguments of `bater audit`. The pairs are each a column and a value."""

    outcome: str
    predictors: Sequence[str]
    flip: str
    budget: int
    max_repeats: int = 2
    model: Literal["linear", "logistic"] = "linear"
    categorical: Sequence[str] = ()
    protect: Sequence[tuple[str, str]] = ()
    drop_missing: bool = False
    missing: Sequence[tuple[str, str]] = ()
    not_missing: Sequence[tuple[str, str]] = ()
    baseline: Sequence[tuple[str, str]] = ()

    def __post_init__(self) -> None:
        if not self.predictors:
            raise InputError("--predictors names no column.")
        names = [fold(name) for name in self.variables]
        if twice := [name for name in self.variables if names.count(fold(name)) > 1]:
            raise InputError(f"{quote(twice[0])} is named twice among the outcome and the predictors.")
        if strays := [name for name in self.categorical if fold(name) not in names[1:]]:
            raise InputError(f"--categorical names {quote(strays[0])}, which is not among the predictors.")
        for flag, pairs in (
            ("--missing", self.missing),
            ("--not-missing", self.not_missing),
            ("--baseline", self.baseline),
        ):
            if strays := [name for name, _ in pairs if fold(name) not in names]:
                raise InputError(f"{flag} names {quote(strays[0])}, which is not a column of the model.")
        if len({fold(name) for name, _ in self.baseline}) < len(self.baseline):
            raise InputError("--baseline names a column twice.")
        if self.budget > MOST_BUDGET:
            raise InputError(f"A budget of {self.budget:,} is past the limit of {MOST_BUDGET:,}.")

    @property
    def variables(self) -> list[str]:
        return [self.outcome, *self.predictors]

    @property
    def columns(self) -> list[str]:
        return [*self.variables, *(name for name, _ in self.protect)]


@dataclass(frozen=True)
class Problem:
    """A question with its regression and its limits, ready for the search.

    `direction` picks the tested coefficient, and `left_out` lists the lines with missing values.
    """

    question: Question
    posterior: LinearPosterior
    term: Term
    direction: np.ndarray
    limits: Limits
    cells: Cells
    left_out: list[int]
    notes: list[str]


def pose(question: Question, table: Cells) -> Problem:
    """Check the table, and build the regression and the limits that the question asks for."""
    declared = set(map(fold, question.categorical))
    categorical = [name for name in question.predictors if fold(name) in declared]
    table = _blank_missing(table, question.missing)
    gaps = find_gaps(table, question.variables, categorical, question.not_missing)
    if not (complete := gaps.complete).any():
        raise gaps.error("No row is complete.")
    if not (complete.all() or question.drop_missing):
        raise gaps.error("Fill them in, or give --drop-missing to leave those rows out.")
    cells = table.only(complete)
    variables = _variables(question, cells, categorical)
    numbers = {name: each for name, each in variables.items() if not isinstance(each, Categories)}
    refuse_codes(cells, numbers, question.not_missing)
    categories = {name: each for name, each in variables.items() if isinstance(each, Categories)}
    notes = [*table.notes, *(_coding(name, each) for name, each in categories.items())]
    for name, each in categories.items():
        notes += doubtful_levels(name, each.levels)
        if name != question.outcome and each.alone.any():
            notes.append(
                f"A level of {quote(name)} that has one row fits it exactly, so that row informs no other "
                f"predictor. Check the spelling on {cells.places(each.alone)}."
            )
    if not complete.all():
        notes.append(f"Left out for missing values: {table.places(~complete)}.{gaps.other_reading()}")
    outcome = variables.pop(question.outcome)
    design = build_design(variables, len(cells))
    term = design.term_named(question.flip)
    posterior = _regression(question, design, outcome, cells)
    limits, left_out = _limits(question, cells, design), table.lines[~complete].tolist()
    return Problem(question, posterior, term, design.direction(term), limits, cells, left_out, notes)


def _blank_missing(cells: Cells, missing: Sequence[tuple[str, str]]) -> Cells:
    """Return the table with a blank in place of each (column, value) of `missing`."""
    columns = dict(cells.columns)
    for column, value in missing:
        name = next(name for name in columns if fold(name) == fold(column))
        columns[name] = np.where(rows_with(cells, name, value), "", columns[name])
    return replace(cells, columns=columns)


def _variables(
    question: Question, cells: Cells, categorical: list[str]
) -> dict[str, np.ndarray | Categories]:
    variables = read_variables(cells, question.variables, categorical)
    if len(np.unique(scale := cells.codes.get(question.outcome, np.empty(0)))) > 2:
        variables[question.outcome] = scale  # a labelled scale, such as from "poor" to "excellent"
    for column, level in question.baseline:
        name = next(name for name in variables if fold(name) == fold(column))
        if not isinstance(variable := variables[name], Categories):
            raise InputError(
                f"--baseline names {quote(name)}, which holds numbers. "
                "If it is a predictor that holds categories, name it in --categorical."
            )
        variables[name] = variable.against(int(rows_with(cells, name, level).argmax()))
    return variables


def _coding(name: str, variable: Categories) -> str:
    baseline, *others = map(quote, variable.levels)
    return f"Column {quote(name)} holds categories: {listing(others, 4)} against {baseline}."


def _regression(
    question: Question, design: Design, outcome: np.ndarray | Categories, cells: Cells
) -> LinearPosterior:
    name = question.outcome
    require_varying(name, outcome)
    if isinstance(outcome, Categories):
        if len(outcome.levels) > 2:
            raise InputError(
                f"The outcome {quote(name)} must hold numbers or two categories, "
                f"but it holds {listing(map(quote, outcome.levels))}."
            )
        outcome = outcome.codes
    if question.model == "linear":
        return ConjugateRegression(design.matrix, outcome - outcome.mean())
    if (other := ~np.isin(outcome, (0, 1))).any():
        raise InputError(
            f"A logistic outcome is 0 or 1, but {quote(name)} has {cells.cite(name, int(other.argmax()))}."
        )
    return LaplaceLogistic(
        design.matrix, outcome, np.array([_INTERCEPT_STD] + [_SLOPE_STD] * len(design.terms))
    )


def _limits(question: Question, cells: Cells, design: Design) -> Limits:
    (rows, width), budget = design.matrix.shape, question.budget
    if budget > (most := rows - width - SPARE_ROWS):
        raise InputError(
            f"A budget of {budget:,} is impossible: of the {rows:,} rows, {width} coefficients need "
            f"{width + SPARE_ROWS} to stay. So it can be at most {most:,}."
        )
    if budget > (most := MOST_WORK[question.model] // (rows * width)):
        raise InputError(
            f"A budget of {budget:,} is past the limit: {rows:,} rows x {width} coefficients allow {most:,}."
        )
    protected = np.zeros(rows, bool)
    for name, value in question.protect:
        protected |= rows_with(cells, name, value)
    return Limits(rows, budget, question.max_repeats, protected)
