"""Image tables: prepared and attacked images in Parquet, one row for each image.

The columns are `source` (the image's position in the data set), `side` (its split), `label` and `pixels`. If
the model has its own preprocessing, `file` holds the photo that the pixels were made from.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bater.core.errors import InputError, listing
from bater.core.tables import StoredTable, rebatch, write_table
from bater.runtime.readings import Readings, batch_of
from bater.runtime.task import Task
from bater.settings.served import Preprocessing

TRAIN, CALIBRATION, FIT, EVALUATION = "train", "calibration", "fit", "evaluation"
FILE, READINGS = "file", "readings"
SHUFFLE_BYTES = PHOTO_BYTES = 256 << 20


@dataclass(frozen=True)
class ImageInfo:
    """The metadata of an image table: the data set's name, its classes, and the pixels' shape and dtype.

    `preprocessing` is the model's own, if it has one. `model_labelled` says that its answers stand in for
    labels. `white_level` is the data.white_level with which the images were read.
    """

    name: str
    classes: list[str]
    shape: tuple[int, int, int]
    dtype: str = "uint8"
    preprocessing: Preprocessing | None = None
    model_labelled: bool = False
    white_level: int = 0

    @property
    def sizes_vary(self) -> bool:
        """Whether the original images are photos of any size in the column `file`, and not the `pixels`."""
        return self.preprocessing is not None

    def pixels(self, rows: pa.Table, dtype: str = "") -> np.ndarray:
        """Return the rows' pixels, N x C x H x W. `dtype` is for attacked images stored as another type."""
        flat = np.frombuffer(bytearray().join(rows["pixels"].to_pylist()), dtype or self.dtype)
        return flat.reshape(len(rows), *self.shape)


def without_images(rows: pa.Table) -> pa.Table:
    """Return the rows without the columns `pixels`, `file` and `readings`."""
    return rows.drop_columns([name for name in rows.column_names if name in ("pixels", FILE, READINGS)])


def pixel_column(images: np.ndarray) -> pa.Array:
    """Pack N x C x H x W pixels into a column with one string of bytes for each image."""
    size = int(np.prod(images.shape[1:])) * images.itemsize
    return pa.Array.from_buffers(pa.binary(size), len(images), [None, pa.py_buffer(images.tobytes())])


def write_images(path: Path, pieces: Iterable[pa.Table], info: ImageInfo) -> None:
    """Write the pieces as one image table, with `info` as its metadata."""
    metadata = asdict(info) | {"preprocessing": info.preprocessing and info.preprocessing.model_dump()}
    write_table(path, pieces, metadata)


class ImageTable(StoredTable):
    """A file that `write_images` wrote, open for reading, with its metadata as `info`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            steps = self.metadata.get("preprocessing")
            typed: dict[str, Any] = {
                "shape": tuple(self.metadata["shape"]),
                "preprocessing": steps and Preprocessing(**steps),
            }
            self.info = ImageInfo(**self.metadata | typed)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{path} is not a table of images.") from None

    def pixels(self, rows: pa.Table, dtype: str = "") -> np.ndarray:
        return self.info.pixels(rows, dtype)

    def column(self, name: str) -> np.ndarray:
        return self.read([name])[name].to_numpy()

    def first(self, split: str, count: int = 0, protect: Sequence[str] = ()) -> np.ndarray:
        """Return a mask over all rows that marks the first `count` of a split, or with 0 the whole split.

        With `protect`, only images of those classes count, and an InputError is raised if there are none.
        """
        in_split = self.column("side") == split
        if protect:
            in_split &= Task.protecting(protect, self.info.classes).matters(self.column("label"))
            if not in_split.any():
                raise InputError(f"The {split} split has no image of {listing(protect)}. Bring more of them.")
        return in_split & (in_split.cumsum() <= (count or len(self)))

    def batches(self, size: int, keep: np.ndarray | None = None, files: bool = True) -> Iterator[pa.Table]:
        """Yield the rows in order, `size` at a time. `keep` is a boolean mask over all rows of the file.

        With the column `file`, which `files=False` leaves out, large photos come fewer at a time.
        """
        columns = [name for name in self.columns if files or name != FILE]
        if FILE in columns:
            groups = map(self.file.metadata.row_group, range(self.file.num_row_groups))
            largest = max((group.total_byte_size // max(1, group.num_rows) for group in groups), default=0)
            size = min(size, 1 + PHOTO_BYTES // (1 + largest))
        return rebatch(self.groups(columns) if keep is None else self._filter_groups(keep, columns), size)

    def _filter_groups(self, keep: np.ndarray, columns: list[str]) -> Iterator[pa.Table]:
        start = 0
        for group in range(self.file.num_row_groups):
            end = start + self.file.metadata.row_group(group).num_rows
            if keep[start:end].any():
                yield self.file.read_row_group(group, columns).filter(keep[start:end])
            start = end

    def with_sources(self, sources: Iterable[int]) -> dict[int, np.ndarray]:
        """Return the pixels of the images with these `source` numbers, as a dictionary by that number."""
        found: dict[int, np.ndarray] = {}
        for rows in self.batches(256, np.isin(self.column("source"), list(sources))):
            found.update(zip(rows["source"].to_pylist(), self.pixels(rows), strict=True))
        return found

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[pa.Table]:
        """Yield every row once, in random batches of `size`, with about SHUFFLE_BYTES in memory at a time."""
        groups = (self.file.read_row_group(int(i)) for i in rng.permutation(self.file.num_row_groups))
        image_bytes = int(np.prod(self.info.shape)) * np.dtype(self.info.dtype).itemsize
        pools = rebatch(groups, max(size, SHUFFLE_BYTES // image_bytes))
        return rebatch((pool.take(rng.permutation(len(pool))) for pool in pools), size)


def stored_readings(table: ImageTable, split: str) -> Iterator[np.ndarray]:
    """Yield a split's images in batches, with the other readings if the table has the column `readings`."""
    shape = table.info.shape
    for rows in table.batches(256, table.first(split)):
        if READINGS not in table.columns:
            yield table.pixels(rows)
            continue
        cells = zip(rows["pixels"].to_pylist(), rows[READINGS].to_pylist(), strict=True)
        files = [np.frombuffer(first + others, np.uint8).reshape(-1, *shape) for first, others in cells]
        yield batch_of(list(map(Readings.of, files)), shape, np.uint8)
