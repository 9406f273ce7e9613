"""Decoding of the pictures in requests, within a budget of pixels."""

import asyncio
import io
import math
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

from bater.core.errors import InputError
from bater.deploy.inputs import Found
from bater.deploy.server.worker import run_in_worker
from bater.deploy.stream import Batch, decode_one
from bater.runtime.decode import count_frames
from bater.runtime.description import NetworkSpec
from bater.runtime.formats import open_image
from bater.runtime.preprocess import resized_size

_SMALL, _LARGE = 1 << 21, 1 << 24


class Decoder:
    """A decoder with separate queues for small, medium and large files, so none waits for a far larger one.

    Small ones have a thread more than there are `workers`, medium ones two, and large ones take turns in a
    process. That bounds the pixels in memory: one file at `max_pixels`, 36 million, and 2 million a worker.
    """

    def __init__(self, spec: NetworkSpec, max_pixels: int, workers: int = 1) -> None:
        self._spec, self._max_pixels = spec, max_pixels
        self._small, self._medium = ThreadPoolExecutor(1 + workers, "decode"), ThreadPoolExecutor(2, "decode")

    async def decode(self, found: Found) -> Batch:
        """Return a batch of this one picture, or of the error that it gave."""
        (source, picture), pixels = found, 0
        try:
            if isinstance(picture, bytes):
                pixels = await asyncio.wrap_future(self._small.submit(self._count_pixels, picture))
            if pixels > _LARGE:  # Pillow holds the GIL to copy a whole WebP or AVIF
                return await run_in_worker(decode_one, found, self._spec)
        except InputError as error:
            picture = InputError(str(error))  # without its traceback, which would keep the file in memory
        except BrokenExecutor:
            picture = InputError("cannot be read: its decoder crashed, or ran out of memory")
        pool = self._medium if pixels > _SMALL else self._small
        return await asyncio.wrap_future(pool.submit(decode_one, (source, picture), self._spec))

    def _count_pixels(self, file: bytes) -> int:
        """Count the pixels of the file's frames, as stored or as resized if that is more, from headers."""
        steps, limit = self._spec.preprocessing, f"the limit of {self._max_pixels:,} pixels (--max-pixels)"
        try:
            frames, sizes = count_frames(image := open_image(io.BytesIO(file))), [image.size]
            for page in range(frames if image.format in ("TIFF", "HEIF") else 0):  # pages differ in size
                image.seek(page)
                sizes.append(image.size)
            width, height = max(sizes, key=math.prod)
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
        return max(width * height, resized) * frames
