"""From a served model's photos to the two image tables, without holding the photos in memory."""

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
from bater.data.decode import Picture
from bater.data.labels import check_labels, class_numbers
from bater.data.originals import encode
from bater.data.prepare import decode_into, held_out_mask, image_rows, read_pixels, training_copy_warnings
from bater.data.preprocess import open_original, resize_and_crop
from bater.data.readers.photos import LabelledPhotos
from bater.data.readers.source import Source
from bater.data.splits import Split, is_users_split, split_photos
from bater.data.store import CALIBRATION, EVALUATION, FILE, FIT, TRAIN, ImageInfo, write_images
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
    preprocessing = info.preprocessing
    if preprocessing is None:
        raise ValueError("A served model's ImageInfo needs its preprocessing.")
    given = [label for part in source.parts for label in part.labels]
    labels_file = source.labels_file if isinstance(source, LabelledPhotos) else None
    labels = class_numbers(given, info.classes, aliases, named, labels_file is not None, source.classes)
    info = replace(info, classes=labels.classes, model_labelled=labels.numbers is None)
    held_out = held_out_mask(source)
    split = split_photos(held_out, data, seed)
    lines = _split_lines(info.name, split, held_out)
    split = _calibration_last(split)
    attacked = set(split.test[split.test_splits != CALIBRATION].tolist())
    order = np.concatenate([split.test, split.train])

    train.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=train.parent) as scratch, TemporaryFile(dir=train.parent) as files:
        originals = _Originals(files, max_side)

        def convert(position: int, picture: Picture) -> np.ndarray:
            image = open_original(picture, info.shape[0], preprocessing)
            if position in attacked:
                originals.add(position, image)
            return resize_and_crop(image, preprocessing)

        digests = decode_into(scratch, source, order, convert)
        if labels.numbers is None:
            numbers = np.full(len(given), -1, np.int64)
            numbers[order] = _answers(scratch, len(order), info, predict)
            lines.append(f"Labels: the model's own answers stand in, since {labels.note}.")
        else:
            numbers, checked = labels.numbers, split.test[:_MOST_LABELS_CHECKED]
            origin = labels_file.name if labels_file else "the data set's classes"
            lines.append(f"Labels: from {origin}. {labels.note}".strip())
            lines += check_labels(labels, checked, _answers(scratch, len(checked), info, predict))
        scratch.seek(0)
        training = np.full(len(split.train), TRAIN)
        for path, positions, splits in (test, split.test, split.test_splits), (train, split.train, training):
            rows = image_rows(scratch, positions, splits, numbers, info, originals.largest())
            write_images(path, originals.added_to(rows), info)

    if originals.scaled_down:
        lines.append(
            f"{originals.scaled_down} of the {len(attacked)} photos to be attacked were scaled down to a "
            f"long side of {max_side} pixels. Set served.max_side to 0 to attack them at their own size."
        )
    if copies := len(split.test) - len(np.unique(digests[: len(split.test)])):
        lines.append(
            f"warning: {copies} held-out photos are exact copies of other held-out photos. "
            "They make the metrics look more certain than they are."
        )
    return lines + training_copy_warnings(digests[len(split.test) :], digests[: len(split.test)])


class _Originals:
    """The values of the column `file`, which wait in a scratch file until their rows are written."""

    def __init__(self, scratch: IO[bytes], max_side: int) -> None:
        self.scratch, self.max_side = scratch, max_side
        self.spans: dict[int, tuple[int, int]] = {}
        self.scaled_down = 0

    def add(self, position: int, image: Image.Image) -> None:
        if 0 < self.max_side < max(image.size):
            width, height = (max(1, round(side * self.max_side / max(image.size))) for side in image.size)
            image = image.resize((width, height), Image.Resampling.LANCZOS)
            self.scaled_down += 1
        self.spans[position] = self.scratch.tell(), self.scratch.write(encode(image))

    def largest(self) -> int:
        return max(size for _, size in self.spans.values())

    def added_to(self, pieces: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for rows in pieces:
            files = pa.array(map(self._read, rows["source"].to_pylist()), pa.large_binary())
            yield rows.add_column(rows.column_names.index("pixels"), FILE, files)

    def _read(self, position: int) -> bytes | None:
        if position not in self.spans:
            return None
        start, size = self.spans[position]
        self.scratch.seek(start)
        return self.scratch.read(size)


def _calibration_last(split: Split) -> Split:
    # A table's row groups are sized by its first rows, which must therefore be those that hold a file.
    order = np.argsort(split.test_splits == CALIBRATION, kind="stable")
    return Split(split.train, split.test[order], split.test_splits[order])


def _answers(scratch: IO[bytes], count: int, info: ImageInfo, predict: Predict) -> np.ndarray:
    """The model's class numbers for the first `count` images in `scratch`."""
    scratch.seek(0)
    sizes = (min(_BATCH, count - start) for start in range(0, count, _BATCH))
    batches = (read_pixels(scratch, size, info.shape) for size in sizes)
    return np.concatenate([predict(batch) for batch in counted(batches, "label", count)])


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
