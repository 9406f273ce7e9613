"""Parquet in the Hugging Face layout: a column of encoded images, and a column of labels."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bater.core.errors import InputError, listing
from bater.data.decode import Picture
from bater.data.readers.source import (
    Part,
    Reader,
    Source,
    is_held_out,
    is_split_name,
    numbered,
    numbered_classes,
)

_IMAGE_NAMES = ("image", "img")
_LABEL_NAMES = ("label", "labels", "fine_label", "class", "target")


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def open_parquet(path: Path) -> pq.ParquetFile:
    try:
        # Buffered, so that a file with one huge row group streams too.
        return pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from None


def read_parquet(files: list[Path], root: Path) -> Source:
    parts = []
    declared: list[str] = []
    for path in files:
        file = open_parquet(path)
        _image_column(file, path)
        try:
            names, labels = _labels(file, path)
        except (OSError, pa.ArrowException, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        declared += [name for name in names if name not in declared]
        words = re.split(r"[^A-Za-z0-9]+", str(path.relative_to(root)))
        split = next((word for word in reversed(words) if is_split_name(word)), "")
        parts.append(Part(is_held_out(split), labels, partial(_named_pictures, path)))
    return Source(declared + [name for name in numbered_classes(parts) if name not in declared], parts)


def _labels(file: pq.ParquetFile, path: Path) -> tuple[list[str], list[str]]:
    """The class names that the file declares, and each row's class."""
    columns = file.schema_arrow.names
    column = next(
        (name for wanted in _LABEL_NAMES for name in columns if name.strip().lower() == wanted), None
    )
    if column is None:
        raise InputError(f"{path} has no label column. It has {listing(columns)}; call one of them 'label'.")
    description = json.loads((file.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    names = description.get("info", {}).get("features", {}).get(column, {}).get("names", [])
    labels = []
    for row, value in enumerate(file.read([column])[column].to_pylist()):
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, int) and 0 <= value < (len(names) or value + 1):
            labels.append(names[value] if names else str(value))
        elif isinstance(value, str) and value.strip():
            labels.append(value.strip())
        else:
            raise InputError(
                f"{path}#{row}: {column} is {value!r}, which is no class. "
                "Leave unlabelled rows and files out."
            )
    return names, labels


def _image_column(file: pq.ParquetFile, path: Path) -> str:
    def holds_files(kind: pa.DataType) -> bool:
        if pa.types.is_struct(kind):
            return kind.get_field_index("bytes") >= 0
        return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)

    found = [field.name for field in file.schema_arrow if holds_files(field.type)]
    named = [name for name in found if name.strip().lower() in _IMAGE_NAMES]
    if len(named or found) != 1:
        raise InputError(
            f"{path} needs one column of encoded images, called 'image' if there are several. "
            f"Its columns are {listing(file.schema_arrow.names)}."
        )
    return (named or found)[0]


def parquet_pictures(path: Path) -> Iterator[bytes]:
    """Each row's encoded image. It is empty where the row has none: paths in a table are not followed."""
    file = open_parquet(path)
    column = _image_column(file, path)
    try:
        for batch in file.iter_batches(64, columns=[column], use_threads=False):
            for cell in batch[column].to_pylist():
                yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _named_pictures(path: Path) -> Iterator[tuple[str, Picture]]:
    return numbered(path, parquet_pictures(path))


READER = Reader("Hugging Face Parquet", is_parquet, read_parquet, single_file=True)
