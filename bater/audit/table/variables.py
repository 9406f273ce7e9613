"""From cells to numbers and categories. A row with a gap is refused, or left out on request and named."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bater.audit.table.cells import Cells, folded, shown
from bater.audit.table.numbers import number, read_numbers
from bater.audit.table.totals import refuse_total
from bater.core.errors import InputError, did_you_mean

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", ".", "-", "?"}
_STRAY_MARKS = " .,;:"


@dataclass(frozen=True)
class Categories:
    """A categorical column. `codes` has each row's index in `levels`, which are sorted, so no < yes."""

    codes: np.ndarray
    levels: list[str]

    @classmethod
    def of(cls, texts: np.ndarray) -> "Categories":
        codes, _ = pd.factorize(np.array([folded(text) for text in texts], object), sort=True)
        return cls(codes, texts[np.unique(codes, return_index=True)[1]].tolist())

    @property
    def alone(self) -> np.ndarray:
        """Whether each row is the only one of its level."""
        return np.bincount(self.codes)[self.codes] == 1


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
    message = f"Values are missing: {where}."
    if cells.separator and len(gaps) > 1 and all(rows[0] for rows in gaps.values()):
        message += f" Line {cells.lines[0]} has none at all, and may be a row of units."
    return ~np.any(list(gaps.values()), axis=0), message


def read_variables(
    cells: Cells, names: Sequence[str], categorical: Collection[str] = ()
) -> dict[str, np.ndarray | Categories]:
    """Read each column as numbers if any cell holds a digit and it is not in `categorical`, else as levels.

    Prices or dates would otherwise pass as categories, unnoticed.
    """
    numeric = [
        name
        for name in names
        if name not in categorical and any(map(str.isdigit, "".join(cells.columns[name])))
    ]
    numbers = read_numbers(cells, numeric)
    refuse_total(cells, numbers)
    categories = {name: Categories.of(cells.columns[name]) for name in names if name not in numbers}
    for name, variable in categories.items():
        if name not in categorical:
            _refuse_near_duplicates(cells, name, variable)
    return {name: numbers[name] if name in numbers else categories[name] for name in names}


def _refuse_near_duplicates(cells: Cells, name: str, variable: Categories) -> None:
    """Refuse levels that differ only in punctuation. A slip such as "yes." would get its own coefficient."""
    seen: dict[str, int] = {}
    for code, level in enumerate(variable.levels):
        if (earlier := seen.setdefault(folded(level).strip(_STRAY_MARKS), code)) != code:
            one, other = (
                cells.cite(name, int((variable.codes == each).argmax())) for each in (earlier, code)
            )
            raise InputError(
                f"In column {shown(name)}, {one} and {other} differ only in punctuation. Spell them "
                "alike. If they are two categories of a predictor, name it in --categorical."
            )


def rows_with(cells: Cells, name: str, value: str) -> np.ndarray:
    """The mask of the rows with this value in the column. Any letter case matches, and 1 matches 1.0."""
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
