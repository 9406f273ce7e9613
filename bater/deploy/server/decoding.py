"""Decoding requests' pictures within a budget of pixels."""

import asyncio
import io
import math
import signal
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from types import SimpleNamespace

from joblib.externals.loky import get_reusable_executor

from bater.core.errors import InputError
from bater.data.formats import open_image
from bater.data.preprocess import resized_size
from bater.deploy.inputs import Found
from bater.deploy.stream import Batch, decode_batch
from bater.detectors.deployed import Detector

_SMALL, _LARGE = 1 << 21, 1 << 24
# The number of threads for files of up to so many pixels.
_THREADS = {_SMALL: 2, _LARGE: 2, math.inf: 1}
_WORKERS_IDLE_SECONDS = 600


class Decoder:
    """Decodes each picture in a pool for its size. So a small one never waits for a large one.

    The pools bound the pixels in memory: those of one file at `max_pixels`, and 38 million more.
    """

    def __init__(self, detector: Detector, max_pixels: int) -> None:
        self._detector, self._max_pixels = detector, max_pixels
        self._pools = {most: ThreadPoolExecutor(threads, "decode") for most, threads in _THREADS.items()}

    async def decode(self, found: Found) -> Batch:
        """Return a batch of this one picture, or of the error that it gave."""
        (source, picture), pixels = found, 0
        if isinstance(picture, bytes):
            try:
                pixels = await asyncio.wrap_future(self._pool(0).submit(self._count_pixels, picture))
            except InputError as error:
                picture = InputError(str(error))  # without its traceback, which would keep the file in memory
        decode = _decode_in_worker if pixels > _LARGE else decode_batch
        return await asyncio.wrap_future(
            self._pool(pixels).submit(decode, [(source, picture)], self._detector)
        )

    def _pool(self, pixels: int) -> ThreadPoolExecutor:
        return next(pool for most, pool in self._pools.items() if pixels <= most)

    def _count_pixels(self, file: bytes) -> int:
        """Return the most pixels that the file has, as stored or resized. Only its header is read."""
        steps, limit = (
            self._detector.preprocessing,
            f"the limit of {self._max_pixels:,} pixels (--max-pixels)",
        )
        try:
            width, height = open_image(io.BytesIO(file)).size
            # A thin strip grows when its short side is scaled up.
            resized = math.prod(resized_size(height, width, steps)) if steps else 0
        except InputError:
            raise
        except Exception as error:  # Pillow raises many kinds on damaged headers
            raise InputError(f"cannot be read: {error}") from None
        if width * height > self._max_pixels:
            raise InputError(f"{width} x {height} is past {limit}")
        if resized > self._max_pixels:
            raise InputError(f"{width} x {height} passes {limit} once it is resized")
        return max(width * height, resized)


def _decode_in_worker(shard: list[Found], detector: Detector) -> Batch:
    """Return `decode_batch` from another process. Pillow holds the GIL to copy a whole WebP or AVIF."""
    worker = get_reusable_executor(1, timeout=_WORKERS_IDLE_SECONDS, initializer=_ignore_signals)
    no_weights = SimpleNamespace(
        shape=detector.shape, preprocessing=detector.preprocessing, description=detector.description
    )
    try:
        return worker.submit(decode_batch, shard, no_weights).result()
    except BrokenExecutor:
        error = InputError("cannot be read: its decoder crashed, or ran out of memory")
        return decode_batch([(source, error) for source, _ in shard], detector)


def _ignore_signals() -> None:
    # A terminal and systemd signal every process, and the server still needs this one as it drains.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
