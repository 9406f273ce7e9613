"""A temporary store of decoded pixels, needed as a source is read in its own order and stored shuffled."""

import hashlib
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
import pyarrow as pa

from bater.core.errors import InputError
from bater.core.progress import progress_bar
from bater.data.copies import Copies
from bater.data.readers.source import Source
from bater.data.similarity import SIDE, thumbnail
from bater.data.store import ImageInfo, pixel_column
from bater.runtime.decode import Decoded
from bater.runtime.depth import Peak, dark_warnings
from bater.runtime.preprocess import decode_for, network_input

_PIECE_BYTES = 8 << 20
_MOST_FAILURES_SHOWN = 20


class Scratch:
    """The decoded and preprocessed pixels of some of a source's images, in a temporary file.

    Attributes:
        copies: Which of them are copies or near copies of each other.
    """

    def __init__(
        self,
        file: IO[bytes],
        source: Source,
        positions: np.ndarray,
        labels: np.ndarray,
        info: ImageInfo,
        on_decoded: Callable[[int, Decoded], None] = lambda position, decoded: None,
    ) -> None:
        """Decode the images at `positions`. An InputError names those that cannot be read.

        `labels` are those by which the source's images are stratified.
        """
        self._file, self._info, self._size = file, info, int(np.prod(info.shape))
        self._places = np.full(len(source), -1)
        self._places[positions] = np.arange(len(positions))
        digests = np.empty(len(positions), "S8")
        thumbnails = np.empty((len(positions), SIDE, SIDE), np.uint8)
        failures: list[str] = []
        peaks: set[Peak] = set()
        with progress_bar("prepare", len(positions)) as bar:
            pictures = zip(self._places.tolist(), source.pictures(), strict=True)
            for position, (place, (name, picture)) in enumerate(pictures):
                if place < 0:
                    continue
                try:
                    decoded = decode_for(picture, info.preprocessing, info.white_level)
                    pixels = network_input(decoded, info.shape, info.preprocessing)
                except InputError as error:
                    failures.append(f"  {name}: {error}")
                    if len(failures) == _MOST_FAILURES_SHOWN:
                        failures.append("  Reading stopped here, so there may be more.")
                        break
                    continue
                on_decoded(position, decoded)
                if decoded.peak is not None:
                    peaks.add(decoded.peak)
                del decoded  # or two large photos would be in memory at once
                file.seek(place * self._size)
                file.write(content := pixels.tobytes())
                digests[place] = hashlib.blake2b(content, digest_size=8).digest()
                thumbnails[place] = thumbnail(pixels)
                bar.update()
        if failures:
            raise InputError(
                "\n".join(["Some images cannot be read. Repair or remove these first:", *failures])
            )
        for refusal in dark_warnings(peaks):
            raise InputError(refusal)
        self.copies = Copies.find(digests, thumbnails, positions, labels)

    def pixels(self, positions: np.ndarray) -> np.ndarray:
        """Return the images at these positions in the source, N x C x H x W uint8."""
        content = bytearray()
        places = self._places[positions]
        for run in np.split(places, np.flatnonzero(np.diff(places) != 1) + 1) if len(places) else []:
            self._file.seek(int(run[0]) * self._size)
            content += self._file.read(len(run) * self._size)
        return np.frombuffer(content, np.uint8).reshape(-1, *self._info.shape)

    def rows(
        self, positions: np.ndarray, splits: np.ndarray, labels: np.ndarray, extra_bytes: int = 0
    ) -> Iterator[pa.Table]:
        """Yield the images at these positions as pieces of an image table, or one empty piece for none.

        The pieces leave room for the caller to add `extra_bytes` to each row.
        """
        step = max(1, _PIECE_BYTES // (self._size + extra_bytes))
        for start in range(0, max(len(positions), 1), step):
            sources = positions[start : start + step]
            yield pa.table(
                {
                    "source": sources,
                    "side": splits[start : start + step],
                    "label": labels[sources],
                    "pixels": pixel_column(self.pixels(sources)),
                }
            )
