"""The table reader of `bater audit` as a function, for models that are written in Python."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bater.audit.table.numbers import read_numbers
from bater.audit.table.reading import read_cells
from bater.audit.table.totals import refuse_total
from bater.audit.table.variables import missing_values
from bater.core.errors import InputError


def read_table(path: str | Path, numbers: Sequence[str], texts: Sequence[str] = ()) -> pd.DataFrame:
    """Read the named columns of a CSV or Parquet file, with the checks of `bater audit`.

    A CSV file must be UTF-8. It may be separated by commas, semicolons, tabs or bars, and may have decimal
    commas, grouped thousands, blank lines and a title above the header. Names match in any letter case.

    Args:
        path: The file. It is read as Parquet if its name ends in .parquet or .pq, and otherwise as CSV.
        numbers: The names of the columns to read as float64.
        texts: The names of the columns to read as strings. In these, only a blank cell counts as missing.

    Returns:
        A frame with the columns of `numbers` and then of `texts`, spelled as they were asked for. Its index
        counts from 1. It is each row's "line" in a CSV file, or its "row" in a Parquet file.

    Raises:
        InputError: The file cannot be read, has no rows, or is above 1,000,000 rows or 100 MB of CSV; a
            column is absent or occurs twice; a value is missing; a number is malformed or can be read in two
            ways; a line has another width than the header; or the first or last row is a total.

    Example:
        ```python
        from bater.audit.table import read_table

        houses = read_table("radon.csv", ["floor", "log_radon"], texts=["county"])
        ```
    """
    names = [*numbers, *texts]
    cells = read_cells(Path(path), names)
    complete, gaps = missing_values(cells, names, texts)
    if not complete.all():
        raise InputError(f"{gaps} Fill them in, or remove those rows.")
    values = read_numbers(cells, numbers)
    refuse_total(cells, values)
    return pd.DataFrame(cells.columns | values, pd.Index(cells.lines, name=cells.unit))
