"""Finding a table's missing values: texts such as NA, and numeric codes such as -999."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import numpy as np

from bater.audit.table.cells import Cells, OptionError, fold, quote
from bater.audit.table.numbers import number
from bater.core.errors import InputError

_MISSING = {
    *("", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n", "?", "-", "--", "\u2013", "\u2014"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # Excel's
    *(".", *(f".{letter}" for letter in ascii_lowercase)),  # those of Stata and SAS
}
# As often a real category as not, so these are kept and pointed out.
_DOUBTFUL = {"none", "missing", "unknown", "nil", "undefined", "(blank)"}
# What surveys and instruments write for a missing number: 9, 99, 998, 7777, -9999 and the like.
_REPEATED = [
    *(int(digit * length) for digit in "789" for length in range(2, 10)),
    *(10**length - less for length in range(2, 10) for less in (2, 3)),
    *(9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99),
]
_CODES = [-1, -7, -8, -9, 9, -999.25, -32768, *_REPEATED, *(-code for code in _REPEATED)]


@dataclass(frozen=True)
class Gaps:
    """The missing values of a table.

    Attributes:
        complete: Whether each row has none.
        where: A sentence that names them.
        example: A column of categories and a text in it that was read as missing, if there is one.
    """

    complete: np.ndarray
    where: str
    example: tuple[str, str] | None

    def other_reading(self, in_python: bool = False) -> str:
        """Return advice, after a space, on how to keep `example` as a category, or "" if it is None."""
        if self.example is None:
            return ""
        name, text = self.example
        pair = quote(f"{name}={text}")
        option = f"not_missing=[({quote(name)}, {quote(text)})]" if in_python else f"--not-missing {pair}"
        return f" {quote(text)} in {quote(name)} is read as missing. If it is a category, give {option}."

    def error(self, mend: str) -> OptionError:
        """Return the error that names the missing values and gives the advice `mend`."""
        return OptionError(self.where, mend + self.other_reading(), mend + self.other_reading(in_python=True))


def find_gaps(
    cells: Cells, names: Sequence[str], categorical: Sequence[str], not_missing: Sequence[tuple[str, str]]
) -> Gaps:
    """Find the missing values in the named columns. Each (column, text) of `not_missing` is a category."""
    if strays := [name for name, _ in not_missing if fold(name) not in map(fold, names)]:
        raise InputError(f"A value of {quote(strays[0])} is said not to be missing, but it is not read.")
    kept = {(fold(name), fold(text)) for name, text in not_missing}
    gaps, example = {}, None
    for name in dict.fromkeys(names):
        texts = dict.fromkeys(cells.columns[name])
        absent = {t for t in texts if fold(t) in _MISSING and (fold(name), fold(t)) not in kept}
        gaps[name] = np.array([text in absent for text in cells.columns[name]])
        if example is None and (name in categorical or not holds_digits(list(texts.keys() - absent))):
            example = next(((name, text) for text in texts if text in absent and fold(text)), None)
    where = "; ".join(f"{quote(name)} on {cells.places(rows)}" for name, rows in gaps.items() if rows.any())
    message = f"Values are missing: {where}."
    if len(gaps) > 1 and cells.lines[0] > 1 and all(rows[0] for rows in gaps.values()):
        message += f" {cells.unit.title()} {cells.lines[0]} has none at all, and may be a row of units."
    return Gaps(~np.any(list(gaps.values()), axis=0), message, example)


def refuse_codes(
    cells: Cells, numbers: Mapping[str, np.ndarray], not_missing: Sequence[tuple[str, str]]
) -> None:
    """Raise an InputError at a number such as -999 that may mean missing, unless it is in `not_missing`."""
    for name, values in numbers.items():
        kept = [
            number(text.strip(), mark)
            for each, text in not_missing
            if fold(each) == fold(name)
            for mark in ".,"
        ]
        for code in _likely_codes(values):
            if code not in kept:
                text, places = f"{code:.10g}", cells.places(values == code)
                pair, argument = quote(f"{name}={text}"), f"not_missing=[({quote(name)}, {text!r})]"
                raise OptionError(
                    f"In column {quote(name)}, {text} on {places} looks like a code for a missing value.",
                    f"If it is, give --missing {pair} --drop-missing. If not, give --not-missing {pair}.",
                    f"If it is, remove those rows. If not, give {argument}.",
                )


def _likely_codes(values: np.ndarray) -> list[float]:
    """Return the usual codes that stand out from a column's other values, by sign, distance or frequency."""
    distinct, counts = np.unique(values, return_counts=True)
    usual = np.isin(distinct, _CODES)
    if not len(rest := distinct[~usual]):
        return []
    codes, times, (low, high) = distinct[usual], counts[usual], rest[[0, -1]]
    distance, widest_gap = np.maximum(low - codes, codes - high), np.diff(rest).max(initial=0)
    # Small numbers are common in honest data, so they must recur.
    recurs, large = times > 2, np.abs(codes) > 90
    apart = (len(rest) > 1) & (distance > 3 * widest_gap) & (recurs | large & (distance > high - low))
    only_negative = (codes < -1) & (low >= 0) & (recurs | large)
    commonest = (codes < -90) & recurs & (times > 2 * counts[~usual & (distinct != 0)].max(initial=0))
    return [float(code) for code in codes[apart | only_negative | commonest]]


def holds_digits(texts: Sequence[str] | np.ndarray) -> bool:
    return any(map(str.isdigit, "".join(texts)))


def doubtful_levels(name: str, levels: Sequence[str]) -> list[str]:
    """Return a note on each level, such as "None", that may have been meant as a missing value."""
    return [
        f"{quote(level)} in {quote(name)} is read as a category. If it means missing, blank those cells."
        for level in levels
        if fold(level) in _DOUBTFUL
    ]
