"""A reader for MNIST's IDX format: pairs such as train-images-idx3-ubyte and train-labels-idx1-ubyte."""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from bater.core.errors import InputError, listing
from bater.data.readers.source import Part, Reader, Source, common_folder, numbered, numbered_classes
from bater.data.readers.split_names import is_held_out, require_known_splits, split_in
from bater.runtime.decode import MAX_PIXELS, Picture

_NAME = re.compile(r"(?P<split>.+)-(?P<kind>images|labels)[-.]idx\d-ubyte(\.gz)?", re.IGNORECASE)
_UNSIGNED_BYTES = b"\x00\x00\x08"


def read_idx(files: list[Path], root: Path) -> Source:
    folder = common_folder(files)
    # torchvision keeps each file both packed and unpacked. Either will do.
    found = {
        (match["split"], match["kind"].lower()): path for path in files if (match := _NAME.match(path.name))
    }
    if len(sets := sorted({split.rpartition("-")[0] for split, _ in found} - {""})) > 1:
        raise InputError(f"{folder} holds several data sets: {listing(sets)}. Give one a folder of its own.")
    require_known_splits({path.name: split_in(split) for (split, _), path in found.items()})
    parts = []
    for split in sorted({split for split, _ in found}, key=lambda split: (is_held_out(split), split)):
        for kind in ("images", "labels"):
            if (split, kind) not in found:
                raise InputError(f"{folder} has no IDX file of {kind} for {split!r}.")
        labels = [str(label) for label in _items(found[split, "labels"], axes=1)]
        pictures = partial(_pictures, found[split, "images"], len(labels))
        parts.append(Part(is_held_out(split), labels, pictures, split))
    return Source(numbered_classes(parts), parts)


def _pictures(path: Path, count: int) -> Iterator[tuple[str, Picture]]:
    return numbered(path, _items(path, axes=3, count=count))


def _items(path: Path, axes: int, count: int | None = None) -> Iterator[np.ndarray]:
    """Yield the images or labels of an IDX file one by one. `count` is the number that it must hold."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            if file.read(4) != _UNSIGNED_BYTES + bytes([axes]):
                raise ValueError(f"it does not start as an IDX file of bytes with {axes} axes")
            if len(header := file.read(4 * axes)) < 4 * axes:
                raise ValueError("it is truncated, within its header")
            length, *shape = np.frombuffer(header, ">u4").tolist()
            size = math.prod(shape)
            if size > MAX_PIXELS:
                raise ValueError(f"its images are past the limit of {MAX_PIXELS:,} pixels")
            if count not in (None, length):
                raise ValueError(f"it holds {length} images, and its label file {count} labels")
            for row in range(length):
                item = file.read(size)
                if len(item) < size:
                    raise ValueError(f"it is truncated, after {row} of {length} items")
                yield np.frombuffer(item, np.uint8).reshape(shape)
            if file.read(1):  # gzip also verifies its checksum only here, at the end
                raise ValueError(f"it goes on after its {length} items")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


READER = Reader("IDX files", lambda file: bool(_NAME.fullmatch(file.name)), read_idx)
