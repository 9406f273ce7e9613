"""The command's reader, for a model that is written in Python."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bater.audit.table.numbers import read_numbers
from bater.audit.table.reading import read_cells
from bater.audit.table.totals import refuse_total
from bater.audit.table.variables import missing_values
from bater.core.errors import InputError


def read_table(path: str | Path, numbers: Sequence[str], texts: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns of a CSV or Parquet file. The index holds each row's line in the file."""
    names = [*numbers, *texts]
    cells = read_cells(Path(path), names)
    complete, gaps = missing_values(cells, names, texts)
    if not complete.all():
        raise InputError(f"{gaps} Fill them in, or remove those rows.")
    values = read_numbers(cells, numbers)
    refuse_total(cells, values)
    return pd.DataFrame(cells.columns | values, pd.Index(cells.lines, name=cells.unit))
