"""`Cells`, the columns of a user's table as text, and helpers that compare and quote such text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bater.core.errors import InputError, did_you_mean, listing

MOST_ROWS = 1_000_000
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
# Not NFKC, which would also take x² for x2.
_FULL_WIDTH = {0xFEE0 + code: code for code in range(ord("!"), ord("~") + 1)}
_AS_SEEN = _INVISIBLE | _FULL_WIDTH


class OptionError(InputError):
    """An input error whose message advises a flag of the command. `in_python` advises an argument instead."""

    def __init__(self, cause: str, command: str, python: str) -> None:
        super().__init__(f"{cause} {command}")
        self.in_python = f"{cause} {python}"


@dataclass(frozen=True)
class Cells:
    """The requested columns of a table, as text.

    Attributes:
        columns: Each column's cells, under the name that was asked for.
        lines: Each row's place in the file, counted from 1.
        unit: What `lines` counts: "line" in a CSV file, and "row" in any other.
        decimal: The decimal mark, if it is known.
        separator: The CSV separator. It is empty for other formats.
        notes: Remarks for the user on how the file was read.
        codes: The numbers behind the labels in `columns`, for each column that a Stata file labels.
    """

    columns: dict[str, np.ndarray]
    lines: np.ndarray
    unit: str = "line"
    decimal: str | None = None
    separator: str = ""
    notes: tuple[str, ...] = ()
    codes: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def only(self, rows: np.ndarray) -> Self:
        """Return the table with only the rows that the mask selects."""
        columns = {name: values[rows] for name, values in self.columns.items()}
        codes = {name: values[rows] for name, values in self.codes.items()}
        return replace(self, columns=columns, codes=codes, lines=self.lines[rows])

    def places(self, rows: np.ndarray) -> str:
        """Return where the masked rows stand in the file, as in "lines 3, 8"."""
        lines = self.lines[rows]
        return f"{self.unit}{'s' * (len(lines) > 1)} {listing(lines)}"

    def cite(self, name: str, row: int) -> str:
        """Return a cell's quoted text with its place in the file, for a message."""
        return f"{quote(self.columns[name][row])} on {self.unit} {self.lines[row]}"


def quote(text: str, longest: int = 40) -> str:
    """Shorten and quote the text for a message, and escape its control characters."""
    return repr(text if len(text) <= longest else f"{text[:longest]}...")


def fold(text: str) -> str:
    """Normalise the text for comparison: its case, spacing, invisible characters and Unicode form."""
    return unicodedata.normalize("NFC", " ".join(text.translate(_AS_SEEN).split()).casefold())


def position(name: str, header: Sequence[str], where: str) -> int:
    """Return the named column's index in the header. An exact match wins over one in another letter case."""
    exact = [place for place, each in enumerate(header) if each.strip() == name]
    found = exact or [place for place, each in enumerate(header) if fold(each) == fold(name)]
    if not found:
        known = [each.strip() for each in header if each.strip()]
        raise InputError(
            f"There is no column {quote(name)}.{did_you_mean(name, known)} "
            f"{where} holds {listing(map(quote, known), 20)}."
        )
    if len(found) > 1:
        numbers = listing(place + 1 for place in found)
        raise InputError(f"Columns {numbers} are each called {quote(name)}. Rename all but one.")
    return found[0]


def require_few_rows(count: int) -> None:
    """Raise an InputError if a table has more than MOST_ROWS rows."""
    if count > MOST_ROWS:
        raise InputError(f"The table has more than {MOST_ROWS:,} rows, which is the limit.")
