"""Parquet tables that are written and read a piece at a time."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bater.core.errors import InputError
from bater.core.storage import parse_versioned, replacing, versioned

if TYPE_CHECKING:
    import pandas as pd

METADATA_KEY = b"bater"
_ROW_GROUP_BYTES = 8 << 20
_MOST_ROWS_IN_GROUP = 4096


def write_table(path: Path, pieces: Iterable[pa.Table], metadata: Mapping[str, Any]) -> None:
    """Write one or more Arrow tables with the same columns as one Parquet file, with JSON metadata."""
    pieces = iter(pieces)
    first = next(pieces, None)
    if first is None:
        raise ValueError(f"There is no table to write to {path}.")
    if not len(first):  # the size of a row group is worked out from real rows
        first = next((piece for piece in pieces if len(piece)), first)
    schema = first.schema.with_metadata({METADATA_KEY: json.dumps(versioned(metadata))})
    rows = int(np.clip(_ROW_GROUP_BYTES * len(first) // max(first.nbytes, 1), 1, _MOST_ROWS_IN_GROUP))
    with (
        replacing(path) as partial,
        pq.ParquetWriter(
            partial, schema, compression="zstd", use_dictionary=False, write_statistics=False
        ) as out,
    ):
        for group in rebatch(chain([first], pieces), rows):
            out.write_table(group)


def write_frame(path: Path, frame: "pd.DataFrame") -> None:
    """Write a data frame, without its index, as a Parquet file that states its format version."""
    write_table(path, [pa.Table.from_pandas(frame, preserve_index=False)], {})


def rebatch(pieces: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Regroup the rows of the pieces, in order, into tables of `size` rows. Only the last may be shorter."""
    held = None
    for piece in pieces:
        held = piece if held is None else pa.concat_tables([held, piece])
        while len(held) >= size:
            yield held.slice(0, size)
            held = held.slice(size)
    if held is not None and len(held):
        yield held


def open_parquet(path: Path) -> pq.ParquetFile:
    """Open any Parquet file for streaming, or raise an InputError."""
    try:
        # Buffered, so that a file with one huge row group streams too.
        return pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


class StoredTable:
    """A Parquet file that `write_table` wrote, open for reading, with its `metadata`."""

    def __init__(self, path: Path) -> None:
        self.file = open_parquet(path)
        self.metadata = parse_versioned((self.file.schema_arrow.metadata or {}).get(METADATA_KEY, "{}"), path)

    def __len__(self) -> int:
        return self.file.metadata.num_rows

    @property
    def columns(self) -> list[str]:
        return self.file.schema_arrow.names

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.file.read(columns)

    def groups(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yield the table one row group at a time."""
        for group in range(self.file.num_row_groups):
            yield self.file.read_row_group(group, columns)


def matrix_column(rows: np.ndarray) -> pa.Array:
    """Convert an N x K matrix to a column of lists of length K, which pandas reads as arrays."""
    return pa.FixedSizeListArray.from_arrays(pa.array(np.ascontiguousarray(rows).reshape(-1)), rows.shape[1])


def column_matrix(column: pa.ChunkedArray) -> np.ndarray:
    """Convert a column that `matrix_column` made back to an N x K matrix."""
    return np.array(column.combine_chunks().flatten()).reshape(len(column), column.type.list_size)
