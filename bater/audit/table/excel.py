"""Reading an Excel workbook. Its rows keep the numbers that Excel shows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bater.audit.table.cells import Cells, OptionError, fold, position, quote
from bater.audit.table.numbers import number, two_readings
from bater.audit.table.records import MOST_TITLE_LINES, Record, cells_under, header_likeness
from bater.core.errors import InputError, listing


def read_excel(path: Path, names: Sequence[str], sheet: str | None, decimal: str | None) -> Cells:
    """Read the sheet with this name, or else the only one with the columns. Formulas give their values."""
    try:
        # openpyxl warns of styles and other parts that hold no cells.
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(path, engine="openpyxl") as book:
            sheet, header = _find_header(book, names, sheet)
            values, several = _values(book, sheet)[header[0] :], len(book.sheet_names) > 1
    except InputError:
        raise
    except Exception as error:  # the readers of zip and XML raise many kinds
        raise InputError(f"{path} is not a readable Excel workbook: {error}") from None
    first = header[0] + 1
    if decimal is None:
        places = {name: position(name, header[1], f"Row {header[0]}") for name in names}
        texts = {name: [_if_text(value) for value in values[:, place]] for name, place in places.items()}
        columns = {name: np.array(column, object) for name, column in texts.items()}
        decimal = _mark_of_text(Cells(columns, first + np.arange(len(values)), "row"))
    cells = cells_under(header, _records(values, first, decimal), names, "row")
    return replace(cells, decimal=decimal, notes=(f"The sheet is {quote(sheet)}.",) * several + cells.notes)


def _values(book: pd.ExcelFile, sheet: str, rows: int | None = None) -> np.ndarray:
    return pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=rows).to_numpy(object)


def _records(values: np.ndarray, first: int = 1, decimal: str = ".") -> list[Record]:
    rows = ([_text(value, decimal) for value in row] for row in values)
    return [(line, fields) for line, fields in enumerate(rows, first) if any(map(str.strip, fields))]


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):  # NaN stands for an error, such as #DIV/0!
        return "" if np.isnan(value) else str(value).replace(".", decimal)
    return str(value)


def _if_text(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _find_header(book: pd.ExcelFile, names: Sequence[str], wanted: str | None) -> tuple[str, Record]:
    known = [str(name) for name in book.sheet_names]
    sheets = [name for name in known if wanted is None or fold(name) == fold(wanted)]
    if not sheets:
        raise InputError(f"There is no sheet {quote(wanted or '')}. There are {listing(map(quote, known))}.")
    headers = {
        sheet: max(top, key=lambda record: header_likeness(record, names))
        for sheet in sheets
        if (top := _records(_values(book, sheet, MOST_TITLE_LINES)))
    }
    if not headers:
        raise InputError(f"The workbook is empty, or has no header in its first {MOST_TITLE_LINES} rows.")
    found = {sheet: header_likeness(header, names)[0] for sheet, header in headers.items()}
    if len(full := [sheet for sheet in found if found[sheet] == len(set(map(fold, names)))]) > 1:
        raise OptionError(
            f"The sheets {listing(map(quote, full))} each hold these columns.",
            command="Name one with --sheet.",
            python="Name one with sheet=.",
        )
    best = max(found, key=found.__getitem__)
    return best, headers[best]


def _mark_of_text(cells: Cells) -> str:
    """Infer the decimal mark from the numbers that are stored as text. Those stored as numbers have none."""
    ambiguous = None
    for name, texts in cells.columns.items():
        for row, text in enumerate(texts):
            point, comma = number(text, "."), number(text, ",")
            if np.isnan(point) != np.isnan(comma):
                return "," if np.isnan(point) else "."
            if ambiguous is None and point != comma and not np.isnan(point):
                ambiguous = two_readings(cells, name, row)
    if ambiguous is not None:
        raise ambiguous
    return "."
