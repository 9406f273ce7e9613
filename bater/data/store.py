"""Prepared and attacked images in Parquet: `source`, `side`, `label` and `pixels`, one row an image."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bater.core.errors import InputError
from bater.core.tables import StoredTable, rebatch, write_table

TRAIN, CALIBRATION, FIT, EVALUATION = "train", "calibration", "fit", "evaluation"
SHUFFLE_BYTES = 256 << 20


@dataclass(frozen=True)
class ImageInfo:
    name: str
    classes: list[str]
    shape: tuple[int, int, int]
    dtype: str = "uint8"

    def pixels(self, rows: pa.Table, dtype: str = "") -> np.ndarray:
        """`dtype` is for attacked copies of a table's rows, which may be stored otherwise."""
        flat = np.frombuffer(bytearray().join(rows["pixels"].to_pylist()), dtype or self.dtype)
        return flat.reshape(len(rows), *self.shape)


def pixel_column(images: np.ndarray) -> pa.Array:
    """N x C x H x W as one string of bytes an image."""
    size = int(np.prod(images.shape[1:])) * images.itemsize
    return pa.Array.from_buffers(pa.binary(size), len(images), [None, pa.py_buffer(images.tobytes())])


def write_images(path: Path, pieces: Iterable[pa.Table], info: ImageInfo) -> None:
    write_table(path, pieces, asdict(info))


class ImageTable(StoredTable):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        try:
            self.info = ImageInfo(**{**self.metadata, "shape": tuple(self.metadata["shape"])})
        except (KeyError, TypeError):
            raise InputError(f"{path} is not a table of images.") from None

    def pixels(self, rows: pa.Table, dtype: str = "") -> np.ndarray:
        return self.info.pixels(rows, dtype)

    def column(self, name: str) -> np.ndarray:
        return self.read([name])[name].to_numpy()

    def first(self, side: str, count: int = 0) -> np.ndarray:
        """Marks the first `count` rows of a side, or with 0 all of them."""
        in_split = self.column("side") == side
        return in_split & (in_split.cumsum() <= (count or len(self)))

    def batches(self, size: int, keep: np.ndarray | None = None) -> Iterator[pa.Table]:
        """The rows in order. `keep` holds one boolean for each row of the file."""
        return rebatch(self.groups() if keep is None else self._filtered(keep), size)

    def _filtered(self, keep: np.ndarray) -> Iterator[pa.Table]:
        start = 0
        for group in range(self.file.num_row_groups):
            end = start + self.file.metadata.row_group(group).num_rows
            if keep[start:end].any():
                yield self.file.read_row_group(group).filter(keep[start:end])
            start = end

    def with_sources(self, sources: Iterable[int]) -> dict[int, np.ndarray]:
        """The pixels of a few images, by their `source`."""
        found: dict[int, np.ndarray] = {}
        for rows in self.batches(256, np.isin(self.column("source"), list(sources))):
            found.update(zip(rows["source"].to_pylist(), self.pixels(rows), strict=True))
        return found

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[pa.Table]:
        """Every row once, in random order, holding about SHUFFLE_BYTES of them at a time."""
        groups = (self.file.read_row_group(int(i)) for i in rng.permutation(self.file.num_row_groups))
        image_bytes = int(np.prod(self.info.shape)) * np.dtype(self.info.dtype).itemsize
        pools = rebatch(groups, max(size, SHUFFLE_BYTES // image_bytes))
        return rebatch((pool.take(rng.permutation(len(pool))) for pool in pools), size)
