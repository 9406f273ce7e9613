"""From a source to the two tables that the workflow starts from, without holding the images in memory."""

import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa

from bater.core.errors import InputError, did_you_mean, listing
from bater.core.progress import progress_bar
from bater.data.decode import Picture
from bater.data.preprocess import prepare_image
from bater.data.readers.source import Source
from bater.data.splits import Split, split_images
from bater.data.store import TRAIN, ImageInfo, pixel_column, write_images
from bater.settings import DataSettings

_PIECE_BYTES = 8 << 20
_MOST_FAILURES_SHOWN = 20


def prepare(source: Source, name: str, settings: DataSettings, seed: int, train: Path, test: Path) -> Split:
    """Split and decode the source's images, and write the training table and the held-out table."""
    classes = chosen_classes(source.classes, settings.classes)
    number = {class_name: label for label, class_name in enumerate(classes)}
    labels = np.array([number.get(label, -1) for part in source.parts for label in part.labels], np.int64)
    split = split_images(labels, held_out_mask(source), classes, settings, seed)

    info = ImageInfo(name, classes, settings.shape)
    order = np.concatenate([split.train, split.test])
    train.parent.mkdir(parents=True, exist_ok=True)
    # Sources are read in their own order and stored shuffled, so the pixels wait on disk in between.
    with TemporaryFile(dir=train.parent) as scratch:
        digests = decode_into(scratch, source, order, lambda _, picture: prepare_image(picture, info.shape))
        scratch.seek(0)
        training = np.full(len(split.train), TRAIN)
        write_images(train, image_rows(scratch, split.train, training, labels, info), info)
        write_images(test, image_rows(scratch, split.test, split.test_splits, labels, info), info)
    for warning in training_copy_warnings(digests[: len(split.train)], digests[len(split.train) :]):
        print(warning, file=sys.stderr)
    return split


def held_out_mask(source: Source) -> np.ndarray:
    """For each of the source's images, whether the user keeps it among the test or val images."""
    return np.repeat([part.held_out for part in source.parts], [len(part.labels) for part in source.parts])


def training_copy_warnings(train: np.ndarray, test: np.ndarray) -> list[str]:
    """A warning if held-out images are copies of training images, given the digests of both."""
    copies = np.isin(test, train).sum()
    warning = (
        f"warning: {copies} held-out images are exact copies of training images. They inflate the metrics."
    )
    return [warning] if copies else []


def chosen_classes(present: list[str], wanted: list[str]) -> list[str]:
    if missing := [name for name in wanted if name not in present]:
        raise InputError(
            f"data.classes names {listing(map(repr, missing))}, which the data does not have."
            f"{did_you_mean(missing[0], present)} It has {listing(present)}."
        )
    classes = wanted or present
    if repeated := sorted({name for name in classes if classes.count(name) > 1}):
        raise InputError(f"The class {listing(map(repr, repeated))} is listed twice.")
    if len(classes) < 2:
        raise InputError(f"A classifier needs two classes or more. Found: {listing(classes) or 'none'}.")
    return classes


def decode_into(
    scratch: IO[bytes], source: Source, order: np.ndarray, convert: Callable[[int, Picture], np.ndarray]
) -> np.ndarray:
    """Write the pixels of image `order[i]` at place i, and return a digest for each place.

    `convert` makes the pixels from an image's position in the source and its picture.
    """
    places = np.full(sum(len(part.labels) for part in source.parts), -1)
    places[order] = np.arange(len(order))
    digests = np.empty(len(order), "S8")
    failures = []
    pictures = (picture for part in source.parts for picture in part.pictures())
    with progress_bar("prepare", len(order)) as bar:
        for place, (name, picture) in zip(places.tolist(), pictures, strict=True):
            if place < 0:
                continue
            try:
                pixels = convert(int(order[place]), picture).tobytes()
            except InputError as error:
                failures.append(f"  {name}: {error}")
                if len(failures) == _MOST_FAILURES_SHOWN:
                    failures.append("  Reading stopped here, so there may be more.")
                    break
                continue
            scratch.seek(place * len(pixels))
            scratch.write(pixels)
            digests[place] = hashlib.blake2b(pixels, digest_size=8).digest()
            bar.update()
    if failures:
        raise InputError("\n".join(["Some images cannot be read. Repair or remove these first:", *failures]))
    return digests


def read_pixels(scratch: IO[bytes], count: int, shape: tuple[int, int, int]) -> np.ndarray:
    """The next `count` images that `decode_into` wrote, N x C x H x W uint8."""
    return np.frombuffer(bytearray(scratch.read(count * int(np.prod(shape)))), np.uint8).reshape(-1, *shape)


def image_rows(
    scratch: IO[bytes],
    positions: np.ndarray,
    splits: np.ndarray,
    labels: np.ndarray,
    info: ImageInfo,
    extra_bytes: int = 0,
) -> Iterator[pa.Table]:
    """The next images in `scratch` as pieces of an image table, or one empty piece if there are none.

    The pieces leave room for the caller to add `extra_bytes` to each row.
    """
    step = max(1, _PIECE_BYTES // (int(np.prod(info.shape)) + extra_bytes))
    for start in range(0, max(len(positions), 1), step):
        sources = positions[start : start + step]
        pixels = read_pixels(scratch, len(sources), info.shape)
        yield pa.table(
            {
                "source": sources,
                "side": splits[start : start + step],
                "label": labels[sources],
                "pixels": pixel_column(pixels),
            }
        )
