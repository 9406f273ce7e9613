"""A reader for the folder that torchvision downloads CIFAR-10 to.

Its batches are pickles. They are decoded as plain data: nothing that they name is imported or called.
"""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bater.core.errors import InputError
from bater.data.readers.source import Part, Reader, Source, common_folder, numbered
from bater.runtime.decode import Picture

META_FILE = "batches.meta"
_NUMPY_NAMES = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


class _Inert:
    """A stand-in for NumPy's array and dtype in a pickle, which only keeps the bytes that it is given."""

    def __init__(self, *arguments: Any) -> None:
        # Protocol 5 passes (bytes, dtype, shape, order) here.
        self.content = arguments[0] if arguments else None
        self.by_column = arguments[3:4] == ("F",)

    def __setstate__(self, state: Any) -> None:
        self.by_column, self.content = state[-2:]


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY_NAMES:
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _encoding: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and bater runs no code from data")


def read_cifar(files: list[Path], root: Path) -> Source:
    folder = common_folder(files)
    classes = [_text(name) for name in _field(folder / META_FILE, "label_names", list)]
    parts = []
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        labels = _field(folder / name, "labels", list)
        if not all(type(label) is int and 0 <= label < len(classes) for label in labels):
            raise InputError(f"{folder / name} has labels that {META_FILE} does not name.")
        names = [classes[label] for label in labels]
        split = "test" if name == "test_batch" else "train"
        parts.append(Part(split == "test", names, partial(_pictures, folder / name, len(names)), split))
    return Source(classes, parts)


def _text(value: bytes | str) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _field(path: Path, name: str, kind: type) -> Any:
    """Return one entry of a CIFAR-10 pickle. Raise an InputError unless it has the type `kind`."""
    try:
        with path.open("rb") as file:
            content = {_text(key): value for key, value in _DataOnly(file, encoding="bytes").load().items()}
    except Exception as error:  # a damaged pickle raises many kinds
        raise InputError(f"{path} is not a CIFAR-10 file: {error}") from None
    if not isinstance(content.get(name), kind):
        raise InputError(f"{path} is not a CIFAR-10 file: it has no {name!r} of the usual type.")
    return content[name]


def _pictures(path: Path, count: int) -> Iterator[tuple[str, Picture]]:
    data = _field(path, "data", _Inert)
    if not isinstance(data.content, bytes | bytearray) or len(data.content) != count * 3 * 32 * 32:
        raise InputError(f"{path} does not hold {count} colour images of 32 x 32.")
    rows = np.frombuffer(data.content, np.uint8).reshape(
        count, 3 * 32 * 32, order="F" if data.by_column else "C"
    )
    return numbered(path, rows.reshape(count, 3, 32, 32).transpose(0, 2, 3, 1))


READER = Reader("torchvision's CIFAR-10 folder", lambda file: file.name == META_FILE, read_cifar)
