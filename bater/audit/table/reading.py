"""Opening a user's table, be it CSV, Parquet, Excel or Stata."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bater.audit.table.cells import Cells, OptionError, position, require_few_rows, shown
from bater.audit.table.excel import read_excel
from bater.audit.table.records import read_delimited
from bater.audit.table.stata import read_stata
from bater.core.errors import InputError

MOST_CSV_BYTES = 100_000_000
_EXCEL = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".gz", ".zip")


def read_cells(
    path: Path,
    names: Sequence[str],
    encoding: str = "utf-8-sig",
    decimal: str | None = None,
    sheet: str | None = None,
) -> Cells:
    """Read the columns called `names`, in any letter case, as text. Blank lines are skipped."""
    names, suffix = list(dict.fromkeys(names)), path.suffix.lower()
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if suffix in _OTHER_FORMATS:
        raise InputError(f"{path} is a {suffix} file. Save the table as CSV, .xlsx or Parquet.")
    if sheet is not None and suffix not in _EXCEL:
        raise InputError(f"A sheet is named, but {path} is not an Excel workbook.")
    if suffix in (".parquet", ".pq"):
        cells = _read_parquet(path, names)
    elif suffix in _EXCEL:
        cells = read_excel(path, names, sheet, decimal)
    elif suffix == ".dta":
        cells = read_stata(path, names)
    else:
        cells = replace(read_delimited(_text(path, encoding), names), decimal=decimal)
    if not len(cells):
        raise InputError(f"{path} has a header and no rows.")
    return cells


def _text(path: Path, encoding: str) -> str:
    if path.stat().st_size > MOST_CSV_BYTES:
        raise InputError(
            f"{path} is past the limit of {MOST_CSV_BYTES // 10**6} MB. "
            "Save it as Parquet, or with only the columns that the model uses."
        )
    try:
        return path.read_bytes().decode(encoding)
    except LookupError:
        raise InputError(f"{shown(encoding)} is not a text encoding. Try cp1252 or utf-16.") from None
    except UnicodeError as error:
        raise OptionError(
            f"{path} is not {encoding.removesuffix('-sig')} text ({error}).",
            command="Save it as CSV UTF-8, or give --encoding, such as cp1252 or utf-16.",
            python='Save it as CSV UTF-8, or give its encoding, as in encoding="cp1252".',
        ) from None


def _read_parquet(path: Path, names: Sequence[str]) -> Cells:
    try:
        with pq.ParquetFile(path) as file:
            require_few_rows(file.metadata.num_rows)
            header = file.schema_arrow.names
            stored = {name: header[position(name, header, "The file")] for name in names}
            table = file.read(list(dict.fromkeys(stored.values())))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None
    columns = {name: _as_text(name, table[stored[name]]) for name in names}
    return Cells(columns, np.arange(1, len(table) + 1), unit="row", decimal=".")


def _as_text(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """A Parquet column as strings, so that one parser serves both formats. Floats keep all their digits."""
    try:
        texts = column.cast(pa.string()).fill_null("").to_pylist()
    except pa.ArrowException:
        raise InputError(f"Column {shown(name)} holds {column.type}, not numbers or text.") from None
    return np.array([text.strip() for text in texts], object)
