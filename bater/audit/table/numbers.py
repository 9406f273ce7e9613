"""Parsing numbers with a decimal point or comma. Where the table leaves the mark open, the user must say."""

import re
from collections.abc import Sequence

import numpy as np

from bater.audit.table.cells import Cells, OptionError, quote
from bater.core.errors import InputError

_LARGEST = 1e100  # so that sums of squares stay finite
_SPACES = " '\u2019\u00a0\u2009\u202f"  # and the other marks that only ever group thousands
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
_PATTERNS = {
    mark: re.compile(
        rf"[-+\u2212]?(?=[{mark}]?\d)([1-9]\d{{0,2}}([{groups}]\d{{3}})+|\d*)([{mark}]\d*)?([eE][-+]?\d+)?",
        re.ASCII,
    )
    for mark, groups in _GROUPING.items()
}
_TO_PYTHON = {mark: str.maketrans(mark + "\u2212", ".-", groups) for mark, groups in _GROUPING.items()}


def number(text: str, mark: str) -> float:
    """Parse a number with this decimal mark, or return NaN if the text is not one.

    As in accounts, (12.5) is -12.5.
    """
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1].strip()}"
    return float(text.translate(_TO_PYTHON[mark])) if _PATTERNS[mark].fullmatch(text) else np.nan


def read_numbers(cells: Cells, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Parse the named columns. An ambiguous one, such as 1,234, takes the decimal mark of the others.

    A labelled column gives the numbers behind its labels.
    """
    readings = {name: _readings(cells, name) for name in names}
    certain_marks = {mark for each in readings.values() if len(each) == 1 for mark in each}
    return {name: _chosen(cells, name, each, certain_marks) for name, each in readings.items()}


def _readings(cells: Cells, name: str) -> dict[str, np.ndarray]:
    """Return the column's values under each decimal mark that parses all of its cells."""
    if name in cells.codes:
        return {".": cells.codes[name]}
    texts = cells.columns[name]
    tried = {mark: np.array([number(text, mark) for text in texts]) for mark in cells.decimal or ".,"}
    fitting = {mark: values for mark, values in tried.items() if not np.isnan(values).any()}
    if not fitting:
        unread = min(map(np.isnan, tried.values()), key=np.sum)
        raise _not_a_number(cells, name, int(unread.argmax()))
    for values in fitting.values():
        if (huge := np.abs(values) > _LARGEST).any():
            raise InputError(f"In column {quote(name)}, {cells.cite(name, int(huge.argmax()))} is too large.")
    return fitting


def _not_a_number(cells: Cells, name: str, row: int) -> InputError:
    start = f"In column {quote(name)}, {cells.cite(name, row)}"
    if not all(np.isnan(number(cells.columns[name][row], mark)) for mark in _PATTERNS):
        expected = repr(cells.decimal) if cells.decimal else "that of the other rows"
        return InputError(f"{start} has another decimal mark than {expected}.")
    return OptionError(
        f"{start} is not a plain number. Write it as in -12.5, without units or currency signs.",
        command="If the column is a predictor that holds categories, name it in --categorical.",
        python="If the column holds categories, name it in texts.",
    )


def _chosen(cells: Cells, name: str, readings: dict[str, np.ndarray], certain_marks: set[str]) -> np.ndarray:
    first, *others = readings.values()
    if not others or not (differing := first != others[0]).any():
        return first
    if len(certain_marks) == 1:
        return readings[next(iter(certain_marks))]
    # Programs that separate cells by commas write decimal points.
    if cells.separator == "," and not any("," in text for text in cells.columns[name]):
        return readings["."]
    raise two_readings(cells, name, int(differing.argmax()))


def two_readings(cells: Cells, name: str, row: int) -> OptionError:
    """Return the error for a cell whose value depends on the decimal mark."""
    with_point, with_comma = (number(cells.columns[name][row], mark) for mark in ".,")
    return OptionError(
        f"In column {quote(name)}, {cells.cite(name, row)} could be {with_point:g} or {with_comma:g}.",
        command="Give --decimal point or --decimal comma.",
        python='Give decimal="." or decimal=",".',
    )
