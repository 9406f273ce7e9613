"""The columns of a scan's results, and writers that stream them to CSV or the console."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from bater.core.errors import InputError
from bater.core.text import inert, printable

# With their types in Arrow.
COLUMNS = {
    "source": "string",
    "label": "int64",
    "class_name": "string",
    "confidence": "float32",
    "score": "float32",
    "p_value": "float64",
    "flagged": "bool",
    "error": "string",
    "warning": "string",
    "reason": "string",
    "frame": "int64",
}
# Earlier releases' results lack the last columns.
HEADERS = [list(COLUMNS)[: len(COLUMNS) - missing] for missing in range(4)]
PROBABILITY = "probability:"
_WIDEST_PADDING = 80
_NUMBER_FORMATS = {"confidence": ".4f", "score": ".3f", "p_value": ".3g"}

Rows = list[dict[str, Any]]
Writer = Callable[[Path, Iterable[Rows]], None]


def probability_columns(outputs: Sequence[str]) -> list[str]:
    """Return a column's name for each of a model's outputs. Those that share a name get their numbers."""
    counts = Counter(outputs)
    return [f"{PROBABILITY}{name}" + f":{n}" * (counts[name] > 1) for n, name in enumerate(outputs)]


def writer_for(out: Path) -> Writer:
    """Return the function that writes results in the format that the suffix of `out` names."""
    if out.suffix.lower() == ".csv":
        return write_csv
    if out.suffix.lower() != ".parquet":
        raise InputError(f"The file for the results must end in .csv or .parquet, but it is {out}.")
    from bater.deploy.parquet import write_parquet

    return write_parquet


def write_csv(path: Path, pieces: Iterable[Rows]) -> None:
    """Write results as CSV, with text escaped so that no spreadsheet runs it as a formula."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, rows in enumerate(pieces):
            if not number:
                file.write(",".join(name if name in COLUMNS else _quoted(name) for name in rows[0]) + "\n")
            file.writelines(",".join(map(_field, row, row.values())) + "\n" for row in rows)


def _quoted(text: str) -> str:
    # All text is quoted, so that a spreadsheet that splits at semicolons finds no formula either. The csv
    # module cannot do that and also leave an empty cell unquoted.
    return '"' + inert(text).replace('"', '""') + '"'


def _field(name: str, value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if value is None:
        return ""
    return str(np.float32(value) if COLUMNS.get(name, "float32") == "float32" else value).lower()


def is_results_csv(path: Path) -> bool:
    """Return whether an earlier scan wrote this file as CSV."""
    headers = [",".join(each) for each in HEADERS]
    starts = (*(f"{each}\n".encode() for each in headers), f'{headers[0]},"{PROBABILITY}'.encode())
    with path.open("rb") as file:
        return file.read(max(map(len, starts))).startswith(starts)


def print_table(stream: TextIO, pieces: Iterable[Rows]) -> None:
    """Print results in aligned columns as they arrive. A column widens when a later piece needs it."""
    widths: list[int] = []
    encoding = stream.encoding or "utf-8"
    for number, rows in enumerate(pieces):
        lines = [] if number else [list(map(printable, rows[0]))]
        lines += [[_cell(name, value) for name, value in row.items()] for row in rows]
        widths = [
            min(max(width, *map(len, cells)), _WIDEST_PADDING)
            for width, *cells in zip(widths or [0] * len(rows[0]), *lines, strict=True)
        ]
        text = "".join(_line(cells, widths) for cells in lines)
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "" if name in ("error", "warning", "reason", "frame") else "-"
    if isinstance(value, bool):
        return "true" if value else "false"
    return printable(format(value, _NUMBER_FORMATS.get(name, ".4f" if name.startswith(PROBABILITY) else "")))


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell.rjust(width) if name in ("label", *_NUMBER_FORMATS) else cell.ljust(width)
        for name, cell, width in zip_longest(COLUMNS, cells, widths)
    )
    return "  ".join(padded).rstrip() + "\n"
