"""The table reader of `bater audit` as a function, for models that are written in Python."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bater.audit.table.cells import OptionError
from bater.audit.table.missing import find_gaps, refuse_codes
from bater.audit.table.numbers import read_numbers
from bater.audit.table.reading import read_cells
from bater.audit.table.totals import refuse_total
from bater.core.errors import InputError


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
