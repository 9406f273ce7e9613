"""Parquet files as a scan's input and output. Only this part of a scan needs Arrow."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bater.core.storage import versioned
from bater.core.tables import METADATA_KEY, open_parquet, rebatch
from bater.data.readers.huggingface import parquet_pictures
from bater.data.store import ImageTable
from bater.deploy.results import COLUMNS, HEADERS, PROBABILITY, Rows
from bater.runtime.decode import Picture

_ROWS_IN_GROUP = 8192


def _schema(names: Iterable[str]) -> pa.Schema:
    return pa.schema({name: COLUMNS.get(name, "float32") for name in names})


def write_parquet(path: Path, pieces: Iterable[Rows]) -> None:
    tables = (pa.Table.from_pylist(rows, _schema(rows[0])) for rows in pieces)
    first = next(groups := rebatch(tables, _ROWS_IN_GROUP), _schema(COLUMNS).empty_table())
    schema = first.schema.with_metadata({METADATA_KEY: json.dumps(versioned({}))})
    with path.open("wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in chain([first], groups):
            writer.write_table(rows)


def is_results_table(path: Path) -> bool:
    """Return whether this Parquet file has the columns of a scan's results, and so holds no images."""
    try:
        own = [each for each in open_parquet(path).schema_arrow if not each.name.startswith(PROBABILITY)]
    except ValueError:
        return False
    return pa.schema(own) in map(_schema, HEADERS)


def count_rows(table: Path) -> int | None:
    """Return the number of rows in a Parquet file, or None if it cannot be opened."""
    try:
        return open_parquet(table).metadata.num_rows
    except ValueError:
        return None


def table_pictures(file: Path) -> Iterator[Picture]:
    """Yield the picture in each row of a table of bater's, or of one in Hugging Face's layout."""
    if METADATA_KEY not in (open_parquet(file).schema_arrow.metadata or {}):
        yield from parquet_pictures(file)
        return
    table = ImageTable(file)
    for rows in table.groups(["pixels"]):
        yield from table.pixels(rows)
