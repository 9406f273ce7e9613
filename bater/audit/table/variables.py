"""From cells to numbers and categories. A row with a gap is refused, or left out on request and named."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bater.audit.table.cells import Cells, folded, shown
from bater.audit.table.numbers import number, read_numbers
from bater.errors import InputError, did_you_mean

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", ".", "-", "?"}
_FEWEST_TO_TOTAL = 5


@dataclass(frozen=True)
class Categories:
    """`codes` has each row's place in `levels`. Levels are sorted, so no < yes and false < true."""

    codes: np.ndarray
    levels: list[str]

    @classmethod
    def of(cls, texts: np.ndarray) -> "Categories":
        codes, _ = pd.factorize(np.array([folded(text) for text in texts], object), sort=True)
        return cls(codes, texts[np.unique(codes, return_index=True)[1]].tolist())


def missing_values(
    cells: Cells, names: Sequence[str], categorical: Collection[str]
) -> tuple[np.ndarray, str]:
    """Which rows are complete, and a sentence that names the gaps in the others.

    Among declared categories only a blank is missing, since NA may be one.
    """
    gaps = {
        name: np.array([not text if name in categorical else text.lower() in _MISSING for text in texts])
        for name, texts in cells.columns.items()
        if name in names
    }
    where = "; ".join(f"{shown(name)} on {cells.places(rows)}" for name, rows in gaps.items() if rows.any())
    return ~np.any(list(gaps.values()), axis=0), f"Values are missing: {where}."


def read_variables(
    cells: Cells, names: Sequence[str], categorical: Collection[str] = ()
) -> dict[str, np.ndarray | Categories]:
    """One digit makes a column numeric. Prices or dates would otherwise pass as categories, unnoticed."""
    numeric = [
        name
        for name in names
        if name not in categorical and any(map(str.isdigit, "".join(cells.columns[name])))
    ]
    numbers = read_numbers(cells, numeric)
    refuse_total(cells, numbers)
    return {name: numbers[name] if name in numbers else Categories.of(cells.columns[name]) for name in names}


def refuse_total(cells: Cells, numbers: dict[str, np.ndarray]) -> None:
    """A row of totals would be the most influential of all."""

    def ends_in_total(values: np.ndarray) -> bool:
        rest = values[:-1]
        return np.count_nonzero(rest) >= _FEWEST_TO_TOTAL and abs(values[-1] - rest.sum()) < 1e-6 * abs(
            values[-1]
        )

    if len(numbers) > 1 and all(map(ends_in_total, numbers.values())):
        raise InputError(
            f"The last row, {cells.unit} {cells.lines[-1]}, is the sum of the others. Remove it."
        )


def rows_with(cells: Cells, name: str, value: str) -> np.ndarray:
    """A boolean for each row. The value matches in any letter case, and 1 matches 1.0."""
    texts, wanted = cells.columns[name], number(value.strip(), ".")
    # A second reading of 1.000 must not make it match 1000, so a mark is tried only where the first fails.
    marks = cells.decimal or (",." if cells.separator == ";" else ".,")

    def matches(text: str) -> bool:
        readings = (number(text, mark) for mark in marks)
        return folded(text) == folded(value) or wanted == next((x for x in readings if not np.isnan(x)), None)

    found = {text for text in set(texts) if matches(text)}
    if not found:
        raise InputError(
            f"No row has {shown(value)} in column {shown(name)}.{did_you_mean(value, set(texts))}"
        )
    return np.array([text in found for text in texts])
