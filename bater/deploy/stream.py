"""Decoding and scanning of files in batches, and the running totals of the results."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from bater.core.cluster import in_order
from bater.core.errors import InputError
from bater.core.text import printable, storable
from bater.deploy.inputs import Found, pictures
from bater.deploy.journal import Journal
from bater.deploy.results import COLUMNS, Rows, probability_columns
from bater.runtime.arrays import as_floats, check_layout
from bater.runtime.decode import Picture
from bater.runtime.description import NetworkSpec
from bater.runtime.guard import Guard
from bater.runtime.readings import Readings, batch_of, read_file
from bater.runtime.verdicts import Verdicts

if TYPE_CHECKING:  # it imports SciPy, which would double a scan's start
    from bater.deploy.monitor import Monitor

NEAR_DUPLICATE = "a near duplicate of earlier images"
_MOST_IMAGES = 256
# A shard is also a step of the progress bar and of the journal. It has 27 photos of 224 x 224.
_SHARD_BYTES, _BATCH_BYTES = 16 << 20, 64 << 20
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


def read_batches(files: Iterable[Path], detector: Guard) -> Iterator[Batch]:
    """Yield the pictures in the files as batches, decoded and preprocessed for the detector."""
    spec = detector.description.network
    return (batch for shard in _shards(files, detector.shape) for batch in decode_batches(shard, spec))


def _shards(files: Iterable[Path], shape: tuple[int, int, int]) -> Iterator[list[Found]]:
    """Yield the files' pictures, not yet decoded, in lists that are small enough to be one batch."""
    size = max(1, min(_MOST_IMAGES, _SHARD_BYTES // (4 * math.prod(shape))))
    found = chain.from_iterable(map(pictures, files))
    while shard := list(islice(found, size)):
        yield shard


def decode_batches(shard: list[Found], spec: NetworkSpec) -> Iterator[Batch]:
    """Decode and preprocess pictures for a network, as one batch unless their frames take too much memory.

    An unreadable one gets an error, and stops no other.
    """
    waiting = iter(shard)
    for first in waiting:
        files, rows, size = [], list[tuple[str, str | None, str | None]](), 0
        for source, picture in chain([first], waiting):
            try:
                file, warning = _readings(picture, spec)
            except InputError as error:
                rows.append((storable(source), storable(str(error)), None))
                continue
            files.append(file)
            rows.append((storable(source), None, warning))
            if (size := size + file.pixels.nbytes) > _BATCH_BYTES:
                break
        sources, errors, warnings = map(list, zip(*rows, strict=True))
        # As floats, so that files and tables can share a batch.
        yield Batch(sources, errors, batch_of(files, spec.shape, np.float32), warnings)


def decode_one(found: Found, spec: NetworkSpec) -> Batch:
    """Return the batch of just this picture."""
    return next(decode_batches([found], spec))


def _readings(picture: Picture, spec: NetworkSpec) -> tuple[Readings, str | None]:
    if isinstance(picture, np.ndarray):
        check_layout(picture[None], picture.shape)
        values = as_floats(picture)
        if values.shape == spec.shape:  # not rounded to 8 bits, which can undo an attack
            return Readings.of(values[None]), None
        picture = np.moveaxis(np.rint(values * 255).astype(np.uint8), 0, -1)
    return read_file(picture, spec)


def scan_files(
    detector: Guard,
    files: Iterable[Path],
    monitor: "Monitor | None" = None,
    probabilities: bool = False,
    journal: Journal | None = None,
) -> Iterator[Rows]:
    """Scan the files, and yield lists with a row for each image and each unreadable input, in order.

    A monitor observes the images in that order, and its near duplicates get a warning. With `probabilities`
    there is a column for each of the model's outputs. What a `journal` holds is not scanned again.
    """
    on_gpu, shards = str(detector.device).startswith("cuda"), _shards(files, detector.shape)
    names = probability_columns(detector.outputs) if probabilities else []

    def scan(shards: Iterable[list[Found]]) -> Iterator[Rows]:
        for scanned in in_order(partial(_scan_shard, detector, monitor is not None), shards, on_gpu):
            marked = ((mark_duplicates(*each, monitor), each[1]) if monitor else each for each in scanned)
            yield [row for batch, verdicts in marked for row in result_rows(batch, verdicts, names)]

    return scan(shards) if journal is None else journal.resume(shards, scan)


def _scan_shard(detector: Guard, monitored: bool, shard: list[Found]) -> list[tuple[Batch, Verdicts]]:
    # The stream has one monitor, so a cluster's workers send the first frames back to it.
    return [
        (
            replace(batch, images=np.array(batch.images[: None if monitored else 0])),
            detector.scan(batch.images),
        )
        for batch in decode_batches(shard, detector.description.network)
    ]


def mark_duplicates(batch: Batch, verdicts: Verdicts, monitor: "Monitor") -> Batch:
    """Pass a batch to the monitor, and return it with NEAR_DUPLICATE in each near duplicate's warning."""
    readable = np.flatnonzero([error is None for error in batch.errors])
    warnings = list(batch.warnings)
    for place in readable[monitor.observe(batch.images, verdicts).near_duplicate]:
        warnings[place] = "; ".join(filter(None, [warnings[place], NEAR_DUPLICATE]))
    return replace(batch, warnings=warnings)


def result_rows(batch: Batch, verdicts: Verdicts, probabilities: Sequence[str] = ()) -> Rows:
    """Return a row of results for each input of a batch. An unreadable one is flagged, and has no score.

    `probabilities` names the columns for those, if they are wanted.
    """
    found = vars(verdicts) | dict(zip(probabilities, verdicts.probabilities.T, strict=False))
    found["frame"] = np.ma.masked_less(verdicts.frame, 0)
    empty = dict.fromkeys([*COLUMNS, *probabilities])
    columns = {name: found[name].tolist() for name in empty if name in found}
    readable = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [
        empty
        | {"source": source, "error": error, "warning": warning}
        | (next(readable) if error is None else {"flagged": True})
        for source, error, warning in zip(batch.sources, batch.errors, batch.warnings, strict=True)
    ]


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

    def add(self, rows: Rows) -> None:
        for row in rows:
            if row["error"] is None:
                self.scanned += 1
                self.flagged += row["flagged"]
                self.warned += row["warning"] is not None
            else:
                self.unreadable.add(row["source"], row["error"])
