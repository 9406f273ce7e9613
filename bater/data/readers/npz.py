"""A reader for NumPy archives of images and labels, as x and y or x_train, y_train, x_test and y_test."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from bater.core.errors import InputError, listing
from bater.data.readers.source import Part, Reader, Source, numbered, numbered_classes
from bater.data.readers.split_names import is_held_out, require_known_splits, split_in
from bater.runtime.decode import MAX_PIXELS, Picture

_IMAGE_WORDS = {"x", "image", "images", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}
_NAME_KEYS = {"classes", "class_names", "label_names"}
_DAMAGE = (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error)
# Less than half a grey level, so rounding removes it.
_FLOAT_NOISE = 1e-3


def read_npz(files: list[Path], root: Path) -> Source:
    names = {path: _class_names(path) for path in files}
    declared = next(filter(None, names.values()), [])  # one file may name the classes for all
    parts, splits = [], {}
    for path in files:
        with _open_archive(path) as archive:
            for split, (images, labels) in _pairs(list(archive)).items():
                classes = _labels(archive[labels], labels, names[path] or declared)
                pictures = partial(_named_pictures, path, images, len(classes))
                named = splits[f"{path.name}:{images}"] = split or split_in(path.stem)
                parts.append(Part(is_held_out(named), classes, pictures, named))
    require_known_splits(splits)
    return Source(declared + [name for name in numbered_classes(parts) if name not in declared], parts)


@contextmanager
def _open_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except _DAMAGE as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _class_names(path: Path) -> list[str]:
    with _open_archive(path) as archive:
        key = next((key for key in archive if key.lower() in _NAME_KEYS), None)
        if key is None:
            return []
        if archive[key].ndim != 1:
            raise ValueError(f"{key} must be a list of names, but its shape is {archive[key].shape}")
        return [_text(name) for name in archive[key]]


def _words(key: str) -> list[str]:
    return re.split(r"[^a-z0-9]+", key.lower())


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _pairs(keys: list[str]) -> dict[str, tuple[str, str]]:
    """Return, for each split, the key of its images and the key of its labels."""
    arrays = [key for key in keys if key.lower() not in _NAME_KEYS]
    label_keys = [key for key in arrays if _LABEL_WORDS & set(_words(key))]
    images = [key for key in arrays if _IMAGE_WORDS & set(_words(key)) and key not in label_keys]
    labels = {split_in(key): key for key in label_keys}
    if not images or len(labels) < len(label_keys) or sorted(map(split_in, images)) != sorted(labels):
        raise ValueError(
            f"its arrays are {listing(keys)}. Call them x and y, or x_train, y_train, x_test, y_test"
        )
    return {split_in(key): (key, labels[split_in(key)]) for key in images}


def _labels(values: np.ndarray, key: str, names: list[str]) -> list[str]:
    if values.dtype.kind not in "buifUS":
        raise ValueError(f"{key} must hold numbers or text, not {values.dtype}")
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim == 2 and np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all():
        values = values.argmax(1)
    if values.ndim != 1:
        raise ValueError(f"{key} must hold one label an image, but its shape is {values.shape}")
    if values.dtype.kind in "US":
        return [_text(value) for value in values]
    bad = ~((values >= 0) & (values < (len(names) or np.inf)) & (values % 1 == 0))
    if bad.any():
        raise ValueError(f"{key}[{bad.argmax()}] is {values[bad.argmax()]}, which is no class")
    return [names[value] if names else str(value) for value in values.astype(int)]


def _named_pictures(path: Path, key: str, count: int) -> Iterator[tuple[str, Picture]]:
    try:
        yield from numbered(f"{path}:{key}", _pictures(path, key, count))
    except _DAMAGE as error:
        raise InputError(f"{path}: {key} cannot be read: {error}") from None


def _pictures(path: Path, key: str, count: int) -> Iterator[np.ndarray]:
    # np.load would read the whole array.
    with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, by_column, dtype = np.lib.format.read_array_header_2_0(file)
        if dtype.kind not in "uif" or len(shape) not in (3, 4):
            raise ValueError(
                f"it is {dtype} of shape {shape}, not numbers of N x H x W, with or without channels"
            )
        if shape[0] != count:
            raise ValueError(f"it holds {shape[0]} images for {count} labels")
        size = math.prod(shape[1:])
        if size > MAX_PIXELS:
            raise ValueError(f"its images are past the limit of {MAX_PIXELS:,} pixels")
        if by_column:  # no image is contiguous, so this one form cannot stream
            yield from map(_as_picture, np.frombuffer(file.read(), dtype).reshape(shape, order="F"))
            return
        for _ in range(count):
            yield _as_picture(np.frombuffer(file.read(size * dtype.itemsize), dtype).reshape(shape[1:]))


def _as_picture(values: np.ndarray) -> np.ndarray:
    """Convert one image, with its channels first or last, to uint8 with its channels last."""
    if values.ndim == 3:
        first, _, last = values.shape
        if first in (1, 3, 4) and (last not in (1, 3, 4) or first < last == 4):
            values = values.transpose(1, 2, 0)
        elif last not in (1, 3, 4):
            raise ValueError(f"images of shape {values.shape} have no axis of 1, 3 or 4 channels")
    top = 1 if values.dtype.kind == "f" else 255
    low, high = values.min(), values.max()
    if np.isnan(low):
        raise ValueError("it holds NaN")
    if low < -_FLOAT_NOISE or high > top + _FLOAT_NOISE:
        cause = (
            "already normalised"
            if low < 0 or high < 3
            else "on a scale of 0-255"
            if high <= 255
            else "wider than 8 bits"
        )
        raise ValueError(f"values span [{low:g}, {high:g}] and look {cause}. Save uint8, or floats in [0, 1]")
    return np.ascontiguousarray(np.rint(values * 255.0) if top == 1 else values, np.uint8)


READER = Reader(".npz", lambda file: file.suffix.lower() == ".npz", read_npz, single_file=True)
