"""The wanted columns of a user's table, still as text, and where each row stands in the file."""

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
    """An error that an option mends. The message advises the command's flag, and `in_python` the argument."""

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
        columns = {name: values[rows] for name, values in self.columns.items()}
        codes = {name: values[rows] for name, values in self.codes.items()}
        return replace(self, columns=columns, codes=codes, lines=self.lines[rows])

    def places(self, rows: np.ndarray) -> str:
        lines = self.lines[rows]
        return f"{self.unit}{'s' * (len(lines) > 1)} {listing(lines)}"

    def cite(self, name: str, row: int) -> str:
        return f"{shown(self.columns[name][row])} on {self.unit} {self.lines[row]}"


def shown(text: str, longest: int = 40) -> str:
    """The text shortened and quoted for a message, with its control characters escaped."""
    return repr(text if len(text) <= longest else f"{text[:longest]}...")


def folded(text: str) -> str:
    """The text normalised for comparison: in case, spacing, invisible characters and Unicode form."""
    return unicodedata.normalize("NFC", " ".join(text.translate(_AS_SEEN).split()).casefold())


def position(name: str, header: Sequence[str], where: str) -> int:
    """The index of the named column in the header. An exact match goes before one in another letter case."""
    exact = [place for place, each in enumerate(header) if each.strip() == name]
    found = exact or [place for place, each in enumerate(header) if folded(each) == folded(name)]
    if not found:
        known = [each.strip() for each in header if each.strip()]
        raise InputError(
            f"There is no column {shown(name)}.{did_you_mean(name, known)} "
            f"{where} holds {listing(map(shown, known), 20)}."
        )
    if len(found) > 1:
        numbers = listing(place + 1 for place in found)
        raise InputError(f"Columns {numbers} are each called {shown(name)}. Rename all but one.")
    return found[0]


def require_few_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise InputError(f"The table has more than {MOST_ROWS:,} rows, which is the limit.")
