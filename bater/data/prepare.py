"""Preparation of the training and held-out image tables from a data set, in bounded memory."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from bater.data.classes import chosen_classes, describe_classes, describe_splits, label_numbers
from bater.data.readers.source import Source
from bater.data.scratch import Scratch
from bater.data.splits import Split, is_users_split, require_every_class, split_images
from bater.data.store import CALIBRATION, READINGS, TRAIN, ImageInfo, write_images
from bater.runtime.decode import Decoded, decode
from bater.runtime.readings import readings
from bater.settings import DataSettings


def prepare(source: Source, name: str, settings: DataSettings, seed: int, train: Path, test: Path) -> Split:
    """Split and decode the images, write the training and held-out tables, and print what was found."""
    classes = chosen_classes(source.classes, settings.classes)
    print(*describe_classes(classes), *describe_splits(source), sep="\n", flush=True)
    labels, held_out = label_numbers(source, classes), held_out_mask(source)
    drawn = split_images(labels, held_out, classes, settings, seed)
    users_split = is_users_split(held_out[labels >= 0])

    info = ImageInfo(name, classes, settings.shape, white_level=settings.white_level)
    ambiguous = set()

    def note(position: int, decoded: Decoded) -> None:
        if decoded.orientation != 1 or decoded.stored.has_transparency_data:
            ambiguous.add(position)

    train.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=train.parent) as file:
        scratch = Scratch(file, source, np.concatenate([drawn.train, drawn.test]), labels, info, note)
        for warning in scratch.copies.warnings(source, drawn, users_split):
            print(warning, file=sys.stderr)
        split = scratch.copies.regroup(drawn, users_split, settings)
        require_every_class(
            labels[split.train], classes, "has no training images but copies of held-out ones"
        )
        write_images(train, scratch.rows(split.train, np.full(len(split.train), TRAIN), labels), info)
        ambiguous &= set(split.test[split.test_splits == CALIBRATION].tolist())
        rows = scratch.rows(split.test, split.test_splits, labels)
        write_images(test, _with_readings(rows, source, ambiguous, info), info)
    return split


def _with_readings(
    pieces: Iterator[pa.Table], source: Source, positions: set[int], info: ImageInfo
) -> Iterator[pa.Table]:
    """Add the other readings of the images at `positions` as a column, if there are any.

    A scan takes a file's highest score, so the threshold must be set on that too.
    """
    others = {
        position: readings(decode(picture, white_level=info.white_level), info.shape, None)[1:].tobytes()
        for position, _, picture in source.pictures_at(positions)
    }
    for rows in pieces:
        if any(others.values()):
            cells = [others.get(position, b"") for position in rows["source"].to_pylist()]
            rows = rows.append_column(READINGS, pa.array(cells, pa.large_binary()))
        yield rows


def held_out_mask(source: Source) -> np.ndarray:
    """Return, for each of the source's images, whether the user put it among the test or val images."""
    return np.repeat([part.held_out for part in source.parts], [len(part.labels) for part in source.parts])
