"""The columns of a scan's results, and writers that stream them to CSV, Parquet or the console."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from bater.core.errors import InputError
from bater.core.storage import versioned
from bater.core.tables import METADATA_KEY, open_parquet, rebatch
from bater.core.text import inert, printable

SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "label": pa.int64(),
        "class_name": pa.string(),
        "confidence": pa.float32(),
        "score": pa.float32(),
        "p_value": pa.float64(),
        "flagged": pa.bool_(),
        "error": pa.string(),
        "warning": pa.string(),
        "reason": pa.string(),
        "frame": pa.int64(),
    }
)
# Earlier releases' results lack the last columns.
_SCHEMAS = [pa.schema(list(SCHEMA)[: len(SCHEMA) - missing]) for missing in range(4)]
_PROBABILITY = "probability:"
_TEXT = [field.name for field in SCHEMA if field.type == pa.string()]
_ROWS_IN_GROUP = 8192
_WIDEST_PADDING = 80
_NUMBER_FORMATS = {"confidence": ".4f", "score": ".3f", "p_value": ".3g"}

Writer = Callable[[Path, Iterable[pa.Table]], None]


def probability_columns(outputs: Sequence[str]) -> list[str]:
    """Return a column's name for each of a model's outputs. Those that share a name get their numbers."""
    counts = Counter(outputs)
    return [f"{_PROBABILITY}{name}" + f":{n}" * (counts[name] > 1) for n, name in enumerate(outputs)]


def writer_for(out: Path) -> Writer:
    """Return the function that writes results in the format that the suffix of `out` names."""
    writer = {".csv": write_csv, ".parquet": write_parquet}.get(out.suffix.lower())
    if writer is None:
        raise InputError(f"The file for the results must end in .csv or .parquet, but it is {out}.")
    return writer


def write_csv(path: Path, pieces: Iterable[pa.Table]) -> None:
    """Write results as CSV, with text escaped so that no spreadsheet runs it as a formula."""
    # Arrow quotes all text, so a spreadsheet that splits at semicolons finds no formula either.
    options = pyarrow.csv.WriteOptions(include_header=False)
    with path.open("wb") as file:
        for number, rows in enumerate(pieces):
            if not number:
                quoted = (',"' + name.replace('"', '""') + '"' for name in rows.column_names[len(SCHEMA) :])
                file.write(_header(SCHEMA) + "".join(quoted).encode() + b"\n")
            text = {name: [cell and inert(cell) for cell in rows[name].to_pylist()] for name in _TEXT}
            columns = {name: text.get(name, rows[name]) for name in rows.column_names}
            pyarrow.csv.write_csv(pa.table(columns, rows.schema), file, options)


def write_parquet(path: Path, pieces: Iterable[pa.Table]) -> None:
    first = next(groups := rebatch(pieces, _ROWS_IN_GROUP), SCHEMA.empty_table())
    schema = first.schema.with_metadata({METADATA_KEY: json.dumps(versioned({}))})
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in chain([first], groups):
            writer.write_table(rows)


def is_results_table(path: Path) -> bool:
    """Return whether this Parquet file has the columns of a scan's results, and so holds no images."""
    try:
        schema = open_parquet(path).schema_arrow
        return pa.schema([each for each in schema if not each.name.startswith(_PROBABILITY)]) in _SCHEMAS
    except ValueError:
        return False


def is_results(path: Path) -> bool:
    """Return whether an earlier scan wrote this file, as CSV or as Parquet."""
    starts = (*(_header(each) + b"\n" for each in _SCHEMAS), _header(SCHEMA) + f',"{_PROBABILITY}'.encode())
    with path.open("rb") as file:
        return file.read(max(map(len, starts))).startswith(starts) or is_results_table(path)


def _header(schema: pa.Schema) -> bytes:
    return ",".join(schema.names).encode()


def print_table(stream: TextIO, pieces: Iterable[pa.Table]) -> None:
    """Print results in aligned columns as they arrive. A column widens when a later piece needs it."""
    widths: list[int] = []
    encoding = stream.encoding or "utf-8"
    for number, rows in enumerate(pieces):
        lines = [] if number else [list(map(printable, rows.column_names))]
        lines += [[_cell(name, value) for name, value in row.items()] for row in rows.to_pylist()]
        widths = [
            min(max(width, *map(len, cells)), _WIDEST_PADDING)
            for width, *cells in zip(widths or [0] * rows.num_columns, *lines, strict=True)
        ]
        text = "".join(_line(cells, widths) for cells in lines)
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()


def _cell(name: str, value: Any) -> str:
    if value is None:
        return "" if name in ("error", "warning", "reason", "frame") else "-"
    if isinstance(value, bool):
        return "true" if value else "false"
    return printable(format(value, _NUMBER_FORMATS.get(name, ".4f" if name.startswith(_PROBABILITY) else "")))


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = (
        cell.rjust(width) if name in ("label", *_NUMBER_FORMATS) else cell.ljust(width)
        for name, cell, width in zip_longest(SCHEMA.names, cells, widths)
    )
    return "  ".join(padded).rstrip() + "\n"
