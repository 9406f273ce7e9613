"""Reading a user's table from a CSV, Parquet, Excel or Stata file, as text or as a data frame."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bater.audit.table.cells import Cells, OptionError, position, quote, require_few_rows
from bater.audit.table.excel import read_excel
from bater.audit.table.missing import find_gaps, refuse_codes
from bater.audit.table.numbers import number, read_numbers
from bater.audit.table.records import read_delimited
from bater.audit.table.totals import refuse_total
from bater.core.errors import InputError

MOST_CSV_BYTES = 100_000_000
_EXCEL = (".xlsx", ".xlsm")
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".sav", ".gz", ".zip")


def read_table(
    path: str | Path,
    numbers: Sequence[str],
    texts: Sequence[str] = (),
    *,
    not_missing: Sequence[tuple[str, str]] = (),
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read the named columns of a CSV, Parquet, Excel or Stata file, with the checks of `bater audit`.

    A CSV file may be separated by commas, semicolons, tabs or bars, and may have decimal commas, grouped
    thousands, blank lines and a title above the header. Names match in any letter case.

    Args:
        path: The file. Its name tells the format: .parquet or .pq, .xlsx or .xlsm, .dta, and otherwise CSV.
        numbers: The names of the columns to read as float64.
        texts: The names of the columns to read as strings. A labelled column of Stata gives its labels.
        not_missing: Pairs of a column and a value that is data there, though it looks like a missing
            value, such as `("country", "NA")` or `("price", "999")`.
        decimal: The decimal mark, `"."` or `","`. It is needed only where the table leaves it open.
        encoding: The encoding of a CSV file. By default UTF-8, with or without a byte-order mark.
        sheet: The name of a workbook's sheet. By default the only one that has the columns.

    Returns:
        A frame with the columns of `numbers` and then of `texts`, spelled as they were asked for. Its index
        counts from 1. It is each row's "line" in a CSV file, and its "row" in any other.

    Raises:
        InputError: The file cannot be read, has no rows, or is above 1,000,000 rows or 100 MB of CSV; a
            column is absent or occurs twice; a value is missing, or looks like a code for that, as -999
            does; a number is malformed or can be read in two ways; a line has another width than the
            header; or a row is a total.

    Example:
        ```python
        from bater.audit.table import read_table

        houses = read_table("radon.csv", ["floor", "log_radon"], texts=["county"])
        ```
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", but it is {decimal!r}.')
    names = [*numbers, *texts]
    try:
        cells = read_cells(Path(path), names, encoding, decimal, sheet)
        if not (gaps := find_gaps(cells, names, texts, not_missing)).complete.all():
            raise gaps.error("Fill them in, or remove those rows.")
        values = read_numbers(cells, numbers)
        refuse_codes(cells, values, not_missing)
    except OptionError as error:
        raise InputError(error.in_python) from None
    refuse_total(cells, values)
    return pd.DataFrame(cells.columns | values, pd.Index(cells.lines, name=cells.unit))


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
        cells = _read_stata(path, names)
    else:
        cells = replace(read_delimited(_csv_text(path, encoding), names), decimal=decimal)
    if not len(cells):
        raise InputError(f"{path} has a header and no rows.")
    return cells


def _csv_text(path: Path, encoding: str) -> str:
    if path.stat().st_size > MOST_CSV_BYTES:
        raise InputError(
            f"{path} is past the limit of {MOST_CSV_BYTES // 10**6} MB. "
            "Save it as Parquet, or with only the columns that the model uses."
        )
    try:
        return path.read_bytes().decode(encoding)
    except LookupError:
        raise InputError(f"{quote(encoding)} is not a text encoding. Try cp1252 or utf-16.") from None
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
    columns = {name: _parquet_texts(name, table[stored[name]]) for name in names}
    return Cells(columns, np.arange(1, len(table) + 1), unit="row", decimal=".")


def _parquet_texts(name: str, column: pa.ChunkedArray) -> np.ndarray:
    """Return a Parquet column as strings, so that one parser serves all formats. Floats lose no digits."""
    try:
        texts = column.cast(pa.string()).fill_null("").to_pylist()
    except pa.ArrowException:
        raise InputError(f"Column {quote(name)} holds {column.type}, not numbers or text.") from None
    return np.array([text.strip() for text in texts], object)


def _read_stata(path: Path, names: Sequence[str]) -> Cells:
    """Read a Stata file. A column whose values all have labels holds categories, ordered by those values."""
    try:
        with pd.read_stata(path, iterator=True) as file:
            header = list(file.variable_labels())
        stored = {name: header[position(name, header, "The file")] for name in names}
        wanted = list(dict.fromkeys(stored.values()))
        plain = pd.read_stata(path, columns=wanted, convert_categoricals=False)
        require_few_rows(len(plain))
        labelled = pd.read_stata(path, columns=wanted)
    except InputError:
        raise
    except Exception as error:  # pandas raises many kinds on damaged files
        raise InputError(f"{path} is not a readable Stata file: {str(error).strip()}") from None
    columns, codes, notes = {}, {}, []
    for name, key in stored.items():
        values, labels = plain[key], labelled[key]
        has_label = [isinstance(each, str) for each in labels.dropna().unique()]
        if not pd.api.types.is_numeric_dtype(values) or not any(has_label):
            columns[name] = _stata_texts(values)
        elif not all(has_label):
            columns[name] = _stata_texts(values)
            notes.append(f"Only some values of {quote(name)} have labels, so it is read as numbers.")
        else:
            columns[name] = _stata_texts(labels)
            if any(np.isnan(number(each, ".")) for each in labels.dropna().unique()):
                codes[name] = values.to_numpy(np.float64)
    return Cells(columns, np.arange(1, len(plain) + 1), "row", ".", notes=tuple(notes), codes=codes)


def _stata_texts(column: pd.Series) -> np.ndarray:
    """Return a Stata column as strings with the fewest digits that its type needs. A missing one is blank."""
    return np.array(["" if pd.isna(each) else _stata_text(each) for each in column.to_numpy()], object)


def _stata_text(value: object) -> str:
    # pandas reads whole numbers as floats where one is missing.
    return value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
