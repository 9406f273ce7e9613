"""The folder that torchvision downloads CIFAR-10 to.

Its batches are pickles. They are decoded as plain data: nothing that they name is imported or called.
"""

import pickle
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bater.data.decode import Picture
from bater.errors import InputError
from bater.sources.source import Part, Source, numbered

META_FILE = "batches.meta"


class _Inert:
    """Stands in for NumPy's array and dtype, and only keeps the bytes that it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.content = arguments[0] if arguments else None

    def __setstate__(self, state: Any) -> None:
        self.content = state[-1]


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _encoding: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and bater runs no code from data")


def read_cifar(folder: Path) -> Source:
    (classes,) = _fields(folder / META_FILE, "label_names")
    classes = [_text(name) for name in classes]
    parts = []
    for name in [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]:
        (labels,) = _fields(folder / name, "labels")
        if not set(labels) <= set(range(len(classes))):
            raise InputError(f"{folder / name} has labels that {META_FILE} does not name.")
        names = [classes[label] for label in labels]
        parts.append(Part(name == "test_batch", names, partial(_pictures, folder / name)))
    return Source(classes, parts)


def _text(value: bytes | str) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _fields(path: Path, *names: str) -> list[Any]:
    try:
        with path.open("rb") as file:
            content = {_text(key): value for key, value in _DataOnly(file, encoding="bytes").load().items()}
        return [content[name] for name in names]
    except Exception as error:  # a damaged pickle raises many kinds
        raise InputError(f"{path} is not a CIFAR-10 file: {error}") from None


def _pictures(path: Path) -> Iterator[tuple[str, Picture]]:
    data, labels = _fields(path, "data", "labels")
    content = getattr(data, "content", None)
    if not isinstance(content, bytes | bytearray) or len(content) != len(labels) * 3 * 32 * 32:
        raise InputError(f"{path} does not hold {len(labels)} colour images of 32 x 32.")
    return numbered(path, np.frombuffer(content, np.uint8).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))
