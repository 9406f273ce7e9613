"""Preparation of the two image tables for a model that has its own preprocessing, in bounded memory."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pyarrow as pa
from PIL import Image

from bater.core.progress import counted
from bater.data.classes import describe_classes, describe_splits
from bater.data.labels import confirm_labels, match_labels
from bater.data.originals import encode
from bater.data.prepare import held_out_mask
from bater.data.readers.source import Source
from bater.data.scratch import Scratch
from bater.data.splits import Split, is_users_split, split_photos
from bater.data.store import CALIBRATION, EVALUATION, FILE, FIT, TRAIN, ImageInfo, write_images
from bater.runtime.decode import Decoded
from bater.runtime.preprocess import decode_for, network_input, resized
from bater.runtime.scaling import SCALING, resize_gap
from bater.settings import DataSettings

Predict = Callable[[np.ndarray], np.ndarray]

_BATCH = 16
_MOST_LABELS_CHECKED = 256


def prepare_photos(
    source: Source,
    info: ImageInfo,
    aliases: Sequence[Sequence[str]],
    named: bool,
    predict: Predict,
    data: DataSettings,
    max_side: int,
    seed: int,
    train: Path,
    test: Path,
) -> list[str]:
    """Split, decode and label the photos, write both image tables, and return lines for the console.

    Args:
        source: The photos, from `read_photos`.
        info: The data set's name, and the model's classes, input shape and preprocessing.
        aliases: Other names for each class.
        named: False if the model's classes are only numbers.
        predict: The model, from N x C x H x W uint8 to N class numbers.
        data: The sizes of the splits.
        max_side: The longest side of a photo in the column `file`, or 0 for no limit.
        seed: The seed of the split.
        train: Where to write the training table, which may have no rows.
        test: Where to write the held-out table.
    """
    if not info.sizes_vary:
        raise ValueError("The ImageInfo of photos needs a preprocessing.")
    labels = match_labels(source, info.classes, aliases, named)
    info = replace(info, classes=labels.classes, white_level=data.white_level)
    held_out = held_out_mask(source)
    drawn, users_split = split_photos(held_out, data, seed), is_users_split(held_out)

    train.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=train.parent) as pixels, TemporaryFile(dir=train.parent) as files:
        originals = _Originals(files, info, max_side, drawn)
        positions = np.concatenate([drawn.test, drawn.train])
        scratch = Scratch(pixels, source, positions, np.zeros(len(source)), info, originals.add)
        split = _calibration_last(scratch.copies.regroup(drawn, users_split, data))
        originals.follow(split, source)
        checked = split.test[: 0 if labels.numbers is None else _MOST_LABELS_CHECKED]
        labels, label_lines = confirm_labels(labels, checked, _answers(scratch, checked, predict))
        if (numbers := labels.numbers) is None:
            numbers, used = np.full(len(source), -1, np.int64), np.concatenate([split.test, split.train])
            numbers[used] = _answers(scratch, used, predict)
        info = replace(info, model_labelled=labels.numbers is None)
        training = np.full(len(split.train), TRAIN)
        for path, positions, splits in (test, split.test, split.test_splits), (train, split.train, training):
            rows = scratch.rows(positions, splits, numbers, originals.largest())
            write_images(path, originals.add_column(rows), info)

    lines = [*describe_photos(source), *_split_lines(info.name, split, held_out), *label_lines]
    if scaled_down := len(originals.scaled_down & originals.attacked):
        lines.append(
            f"{scaled_down} of the {len(originals.attacked)} photos to be attacked were scaled down to a "
            f"long side of {max_side} pixels. Set served.max_side to 0 to attack them at their own size."
        )
    return lines + scratch.copies.warnings(source, drawn, users_split)


def describe_photos(source: Source) -> list[str]:
    """Return lines for the console on the classes, if there are any, and the splits of the photos."""
    return [*describe_classes(source.classes)[: 1 if source.classes else 0], *describe_splits(source)]


class _Originals:
    """The PNG files of the photos to be attacked, kept in a temporary file until their rows are written.

    Where the model's resize skips pixels, it also keeps each photo's `resize_gap`.
    """

    def __init__(self, scratch: IO[bytes], info: ImageInfo, max_side: int, split: Split) -> None:
        self.scratch, self.info, self.max_side = scratch, info, max_side
        self.attacked = _attacked(split)
        self.spans: dict[int, tuple[int, int]] = {}
        self.scaled_down: set[int] = set()
        self.gaps: dict[int, float] = {}

    def add(self, position: int, photo: Decoded) -> None:
        if (steps := self.info.preprocessing) and steps.skips_pixels:
            self.gaps[position] = resize_gap(photo, network_input(photo, self.info.shape, steps), steps)
        if position not in self.attacked:
            return
        width, height = photo.size
        if 0 < self.max_side < max(photo.size):
            width, height = (max(1, round(side * self.max_side / max(photo.size))) for side in photo.size)
            self.scaled_down.add(position)
        image = resized(photo, self.info.shape[0], (width, height), Image.Resampling.LANCZOS)
        self.spans[position] = self.scratch.tell(), self.scratch.write(encode(image))

    def follow(self, split: Split, source: Source) -> None:
        """Switch to the split that `Copies.regroup` made, and add the photos that it newly has attacked."""
        self.attacked = _attacked(split)
        for position, _, picture in source.pictures_at(self.attacked - self.spans.keys()):
            self.add(position, decode_for(picture, self.info.preprocessing, self.info.white_level))

    def largest(self) -> int:
        return max(size for _, size in self.spans.values())

    def add_column(self, pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for rows in pieces:
            files = pa.array(map(self._read, sources := rows["source"].to_pylist()), pa.large_binary())
            if self.gaps:
                rows = rows.append_column(SCALING, pa.array(map(self.gaps.get, sources), pa.float32()))
            yield rows.add_column(rows.column_names.index("pixels"), FILE, files)

    def _read(self, position: int) -> bytes | None:
        if position not in self.attacked:
            return None
        start, size = self.spans[position]
        self.scratch.seek(start)
        return self.scratch.read(size)


def _attacked(split: Split) -> set[int]:
    """Return the positions of the photos to be attacked: those held out, but not for calibration."""
    return set(split.test[split.test_splits != CALIBRATION].tolist())


def _calibration_last(split: Split) -> Split:
    # A table's row groups are sized by its first rows, which must therefore be those that hold a file.
    order = np.argsort(split.test_splits == CALIBRATION, kind="stable")
    return Split(split.train, split.test[order], split.test_splits[order])


def _answers(scratch: Scratch, positions: np.ndarray, predict: Predict) -> np.ndarray:
    """Return the class that the model predicts for each photo at these positions."""
    if not len(positions):
        return positions
    batches = (
        scratch.pixels(positions[start : start + _BATCH]) for start in range(0, len(positions), _BATCH)
    )
    return np.concatenate([predict(batch) for batch in counted(batches, "label", len(positions))])


def _split_lines(name: str, split: Split, held_out: np.ndarray) -> list[str]:
    sizes = Counter(split.test_splits.tolist()) + Counter({TRAIN: len(split.train)})
    counts = ", ".join(
        f"{sizes[each]} {each}" for each in (TRAIN, CALIBRATION, FIT, EVALUATION) if sizes[each]
    )
    used = f"{sizes.total()} of {len(held_out)}" if sizes.total() < len(held_out) else sizes.total()
    lines = [f"{name}: {used} photos: {counts}"]
    if is_users_split(held_out):
        use = "fill the training table" if len(split.train) else "are not used"
        lines.append(
            f"Only the val and test photos are held out. The {(~held_out).sum()} training photos {use}."
        )
    return lines
