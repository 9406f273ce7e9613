"""A reader for Parquet in the Hugging Face layout: a column of encoded images, and a column of labels."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from bater.core.errors import InputError, listing
from bater.core.tables import open_parquet
from bater.data.readers.source import Part, Reader, Source, numbered, numbered_classes
from bater.data.readers.split_names import is_held_out, require_known_splits, split_in
from bater.runtime.decode import Picture

_IMAGE_NAMES = ("image", "img")
_PATH_NAMES = (*_IMAGE_NAMES, "path", "image_path", "file", "file_name", "filename", "url", "image_url")
_LABEL_NAMES = ("label", "labels", "fine_label", "class", "target")
_PATHS_ONLY = (
    "paths in a table are not followed. Store the files' bytes in it, as `push_to_hub` of the datasets "
    "library does, or give bater the folder of images"
)


def read_parquet(files: list[Path], root: Path) -> Source:
    parts = []
    declared: list[str] = []
    splits = {path: split_in(str(path.relative_to(root))) for path in files}
    require_known_splits({str(path.relative_to(root)): split for path, split in splits.items()})
    for path, split in splits.items():
        file = open_parquet(path)
        if isinstance(first := next(parquet_pictures(path, 1), None), InputError):
            raise InputError(f"{path}#0 {first}.")
        try:
            names, labels = _labels(file, path)
        except (OSError, pa.ArrowException, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        declared += [name for name in names if name not in declared]
        parts.append(Part(is_held_out(split), labels, partial(_named_pictures, path), split))
    return Source(declared + [name for name in numbered_classes(parts) if name not in declared], parts)


def _labels(file: pq.ParquetFile, path: Path) -> tuple[list[str], list[str]]:
    """Return the class names that the file declares, and each row's class."""
    columns = file.schema_arrow.names
    column = next(
        (name for wanted in _LABEL_NAMES for name in columns if name.strip().lower() == wanted), None
    )
    if column is None:
        raise InputError(f"{path} has no label column. It has {listing(columns)}; call one of them 'label'.")
    _require_once(columns, column, path)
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
    if not found and (
        others := [field for field in file.schema_arrow if field.name.strip().lower() in _PATH_NAMES]
    ):
        kind = others[0].type
        if pa.types.is_struct(kind) or pa.types.is_string(kind) or pa.types.is_large_string(kind):
            raise InputError(
                f"{path} holds text and no image bytes in {others[0].name!r}, and {_PATHS_ONLY}."
            )
        raise InputError(
            f"{path} holds {kind} in {others[0].name!r}, and not the bytes of image files such as PNG. "
            "Store those, or save the pixels as .npz."
        )
    for name in named or found:
        _require_once(file.schema_arrow.names, name, path)
    if len(named or found) != 1:
        raise InputError(
            f"{path} needs one column of encoded images, called 'image' if there are several. "
            f"Its columns are {listing(file.schema_arrow.names)}."
        )
    return (named or found)[0]


def _require_once(columns: list[str], name: str, path: Path) -> None:
    if columns.count(name) > 1:
        raise InputError(f"{path} has {columns.count(name)} columns called {name!r}. Keep one.")


def _picture(cell: bytes | dict[str, Any] | None) -> bytes | InputError:
    content = cell["bytes"] if isinstance(cell, dict) else cell
    if content is None and isinstance(cell, dict) and cell.get("path"):
        return InputError(f"holds the path {cell['path']} and no image bytes, and {_PATHS_ONLY}")
    return InputError("holds no image") if content is None else content


def parquet_pictures(path: Path, rows_at_once: int = 64) -> Iterator[bytes | InputError]:
    """Yield the bytes of each row's image file, or an InputError that says why the row has none."""
    file = open_parquet(path)
    column = _image_column(file, path)
    try:
        for batch in file.iter_batches(rows_at_once, columns=[column], use_threads=False):
            yield from map(_picture, batch[column].to_pylist())
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _named_pictures(path: Path) -> Iterator[tuple[str, Picture]]:
    return numbered(path, parquet_pictures(path))


READER = Reader(
    "Hugging Face Parquet", lambda file: file.suffix.lower() == ".parquet", read_parquet, single_file=True
)
