"""Decoding and scanning of files in batches, and the running totals of the results."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from bater.core.cluster import in_order
from bater.core.errors import InputError
from bater.core.text import printable, storable
from bater.deploy.inputs import Found, pictures
from bater.deploy.monitor import Monitor
from bater.deploy.results import SCHEMA
from bater.runtime.arrays import as_floats, check_layout
from bater.runtime.decode import Picture
from bater.runtime.description import NetworkSpec
from bater.runtime.interface import DetectorLike
from bater.runtime.preprocess import decode_for
from bater.runtime.readings import batch_of, readings
from bater.runtime.verdicts import Verdicts

NEAR_DUPLICATE = "a near duplicate of earlier images"
_MOST_IMAGES = 256
_BATCH_BYTES = 64 << 20
_MOST_NAMED = 20


@dataclass(frozen=True)
class Batch:
    """A batch of decoded inputs.

    `sources`, `errors` and `warnings` have an entry for each input, and `images` for each readable one.
    `images` carries each file's other readings, which `Detector.scan` scans too.
    """

    sources: list[str]
    errors: list[str | None]
    images: np.ndarray
    warnings: list[str | None]

    def __len__(self) -> int:
        return len(self.sources)


def read_batches(files: Iterable[Path], detector: DetectorLike) -> Iterator[Batch]:
    """Yield the pictures in the files as batches, decoded and preprocessed for the detector."""
    return (decode_batch(shard, detector.description.network) for shard in _shards(files, detector.shape))


def _shards(files: Iterable[Path], shape: tuple[int, int, int]) -> Iterator[list[Found]]:
    """Yield the files' pictures, not yet decoded, in lists that are small enough to be one batch."""
    size = max(1, min(_MOST_IMAGES, _BATCH_BYTES // (4 * math.prod(shape))))
    found = chain.from_iterable(map(pictures, files))
    while shard := list(islice(found, size)):
        yield shard


def decode_batch(shard: list[Found], spec: NetworkSpec) -> Batch:
    """Decode and preprocess pictures for a network. An unreadable one gets an error, and stops no other."""
    images = []
    errors: list[str | None] = []
    warnings: list[str | None] = []
    for _, picture in shard:
        try:
            pixels, warning = _pixels(picture, spec)
        except InputError as error:
            errors.append(storable(str(error)))
            warnings.append(None)
            continue
        images.append(pixels)
        errors.append(None)
        warnings.append(warning)
    sources = [storable(source) for source, _ in shard]
    return Batch(sources, errors, batch_of(images, spec.shape, np.float32), warnings)


def _pixels(picture: Picture, spec: NetworkSpec) -> tuple[np.ndarray, str | None]:
    """Return a picture's readings, as floats so that files and tables can share a batch, and any warning."""
    if isinstance(picture, np.ndarray):
        check_layout(picture[None], picture.shape)
        values = as_floats(picture)
        if values.shape == spec.shape:  # not rounded to 8 bits, which can undo an attack
            return values[None], None
        picture = np.moveaxis(np.rint(values * 255).astype(np.uint8), 0, -1)
    decoded = decode_for(picture, spec.preprocessing, spec.white_level)
    pixels = readings(decoded, spec.shape, spec.preprocessing)
    notes = [decoded.warning(), len(pixels) > 1 and f"the score is the highest of {len(pixels)} readings"]
    return as_floats(pixels), "; ".join(note for note in notes if note) or None


def scan_files(
    detector: DetectorLike, files: Iterable[Path], monitor: Monitor | None = None
) -> Iterator[pa.Table]:
    """Scan the files, and yield tables with a row for each image and each unreadable input, in order.

    A monitor observes the images in that order, and its near duplicates get a warning.
    """
    on_gpu, shards = str(detector.device).startswith("cuda"), _shards(files, detector.shape)
    if monitor is None:
        return in_order(partial(_shard_results, detector), shards, on_gpu)
    # The stream has one monitor, so a cluster's workers send the pixels back to it.
    scanned = in_order(partial(_scan_shard, detector), shards, on_gpu)
    return (results_table(mark_duplicates(batch, verdicts, monitor), verdicts) for batch, verdicts in scanned)


def _scan_shard(detector: DetectorLike, shard: list[Found]) -> tuple[Batch, Verdicts]:
    batch = decode_batch(shard, detector.description.network)
    return batch, detector.scan(batch.images)


def _shard_results(detector: DetectorLike, shard: list[Found]) -> pa.Table:
    return results_table(*_scan_shard(detector, shard))


def mark_duplicates(batch: Batch, verdicts: Verdicts, monitor: Monitor) -> Batch:
    """Pass a batch to the monitor, and return it with NEAR_DUPLICATE in each near duplicate's warning."""
    readable = np.flatnonzero([error is None for error in batch.errors])
    warnings = list(batch.warnings)
    for place in readable[monitor.observe(batch.images, verdicts).near_duplicate]:
        warnings[place] = "; ".join(filter(None, [warnings[place], NEAR_DUPLICATE]))
    return replace(batch, warnings=warnings)


def results_table(batch: Batch, verdicts: Verdicts) -> pa.Table:
    """Return a row of results for each input of a batch. An unreadable one is flagged, and has no score."""
    read = np.array([error is None for error in batch.errors])
    # Taking a null index gives a null, so an unreadable input has no label and no score.
    places = pa.array(read.cumsum() - 1, mask=~read)
    columns = {
        name: pa.array(values, SCHEMA.field(name).type).take(places)
        for name, values in vars(verdicts).items()
    }
    columns["flagged"] = columns["flagged"].fill_null(True)
    return pa.table(
        {"source": batch.sources, **columns, "error": batch.errors, "warning": batch.warnings}, SCHEMA
    )


@dataclass
class Unreadable:
    """The number of inputs that could not be read, with the name and error of the first few."""

    count: int = 0
    named: list[str] = field(default_factory=list)

    def add(self, source: str, error: str) -> None:
        self.count += 1
        if len(self.named) < _MOST_NAMED:
            self.named.append(printable(f"  {source}: {error}"))

    def until_first(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield batches until an input is unreadable. The rest are read only to record their errors."""
        for batch in batches:
            for source, error in zip(batch.sources, batch.errors, strict=True):
                if error is not None:
                    self.add(source, error)
            if not self.count:
                yield batch

    def __str__(self) -> str:
        rest = self.count - len(self.named)
        return "\n".join([*self.named, f"  and {rest:,} more"] if rest else self.named)


@dataclass
class Tally:
    """The running totals of a scan. `scanned` and `flagged` count only the images that could be read."""

    scanned: int = 0
    flagged: int = 0
    warned: int = 0
    unreadable: Unreadable = field(default_factory=Unreadable)

    def add(self, rows: pa.Table) -> None:
        for row in rows.select(["source", "flagged", "error", "warning"]).to_pylist():
            if row["error"] is None:
                self.scanned += 1
                self.flagged += row["flagged"]
                self.warned += row["warning"] is not None
            else:
                self.unreadable.add(row["source"], row["error"])
