"""A Stata file. A column whose values all have labels holds categories, in the order of those values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bater.audit.table.cells import Cells, position, require_few_rows, shown
from bater.audit.table.numbers import number
from bater.core.errors import InputError


def read_stata(path: Path, names: Sequence[str]) -> Cells:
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
            columns[name] = _as_text(values)
        elif not all(has_label):
            columns[name] = _as_text(values)
            notes.append(f"Only some values of {shown(name)} have labels, so it is read as numbers.")
        else:
            columns[name] = _as_text(labels)
            if any(np.isnan(number(each, ".")) for each in labels.dropna().unique()):
                codes[name] = values.to_numpy(np.float64)
    return Cells(columns, np.arange(1, len(plain) + 1), "row", ".", notes=tuple(notes), codes=codes)


def _as_text(column: pd.Series) -> np.ndarray:
    """Each value with the fewest digits that its type needs. Any of Stata's missing values is blank."""
    return np.array(["" if pd.isna(each) else _text(each) for each in column.to_numpy()], object)


def _text(value: object) -> str:
    # pandas reads whole numbers as floats where one is missing.
    return value.strip() if isinstance(value, str) else str(value).removesuffix(".0")
