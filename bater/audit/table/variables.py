"""Turning a table's text into numeric and categorical variables."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bater.audit.table.cells import Cells, fold, quote
from bater.audit.table.missing import holds_digits
from bater.audit.table.numbers import number, read_numbers
from bater.audit.table.totals import refuse_total
from bater.core.errors import InputError, did_you_mean

_STRAY_MARKS = " .,;:"


@dataclass(frozen=True)
class Categories:
    """A categorical column. `codes` has each row's index in `levels`, of which the first is the baseline."""

    codes: np.ndarray
    levels: list[str]

    @classmethod
    def of(cls, texts: np.ndarray, order: np.ndarray | None = None) -> "Categories":
        """Encode a column, with its levels sorted by each row's value in `order`, or else by their text."""
        keys = np.array([fold(text) for text in texts], object) if order is None else order
        codes, _ = pd.factorize(keys, sort=True)
        return cls(codes, texts[np.unique(codes, return_index=True)[1]].tolist())

    def against(self, row: int) -> "Categories":
        """Return the same column with this row's level as the baseline."""
        order = sorted(range(len(self.levels)), key=lambda code: code != self.codes[row])
        return Categories(np.argsort(order)[self.codes], [self.levels[code] for code in order])

    @property
    def alone(self) -> np.ndarray:
        """Whether each row is the only one of its level."""
        return np.bincount(self.codes)[self.codes] == 1


def read_variables(
    cells: Cells, names: Sequence[str], categorical: Collection[str] = ()
) -> dict[str, np.ndarray | Categories]:
    """Read each column as numbers if any cell holds a digit and it is not in `categorical`, else as levels.

    Prices or dates would otherwise pass as categories, unnoticed.
    """
    declared = {*categorical, *cells.codes}
    numeric = [name for name in names if name not in declared and holds_digits(cells.columns[name])]
    numbers = read_numbers(cells, numeric)
    refuse_total(cells, numbers)
    categories = {
        name: Categories.of(cells.columns[name], cells.codes.get(name))
        for name in names
        if name not in numbers
    }
    for name, variable in categories.items():
        if name not in declared:
            _refuse_near_duplicates(cells, name, variable)
    return {name: numbers[name] if name in numbers else categories[name] for name in names}


def _refuse_near_duplicates(cells: Cells, name: str, variable: Categories) -> None:
    """Refuse levels that differ only in punctuation. A slip such as "yes." would get its own coefficient."""
    seen: dict[str, int] = {}
    for code, level in enumerate(variable.levels):
        if (earlier := seen.setdefault(fold(level).strip(_STRAY_MARKS), code)) != code:
            one, other = (
                cells.cite(name, int((variable.codes == each).argmax())) for each in (earlier, code)
            )
            raise InputError(
                f"In column {quote(name)}, {one} and {other} differ only in punctuation. Spell them "
                "alike. If they are two categories of a predictor, name it in --categorical."
            )


def rows_with(cells: Cells, name: str, value: str) -> np.ndarray:
    """Return the mask of the rows with this value in the column. Any case matches, and 1 matches 1.0.

    A labelled column also matches by the numbers behind its labels.
    """
    texts, wanted = cells.columns[name], number(value.strip(), ".")
    # A second reading of 1.000 must not make it match 1000, so a mark is tried only where the first fails.
    marks = cells.decimal or (",." if cells.separator == ";" else ".,")

    def matches(text: str) -> bool:
        readings = (number(text, mark) for mark in marks)
        return fold(text) == fold(value) or wanted == next((x for x in readings if not np.isnan(x)), None)

    found = {text for text in set(texts) if matches(text)}
    if not found and name in cells.codes:
        found = set(texts[cells.codes[name] == wanted])
    if not found:
        raise InputError(
            f"No row has {quote(value)} in column {quote(name)}.{did_you_mean(value, set(texts))}"
        )
    return np.array([text in found for text in texts])
