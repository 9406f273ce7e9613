"""The server's limits on the size of a request, the time to send it, and the length of the queue."""

import asyncio
import math
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from fastapi import HTTPException, Request

from bater.core.errors import InputError
from bater.deploy.server.options import Options

_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Admission:
    """The count and limit of unanswered requests' bytes and images. For the event loop's thread only."""

    def __init__(self, options: Options, shape: tuple[int, int, int]) -> None:
        self._options = options
        self._max_bytes = options.max_bytes or _default_max_bytes(options.max_files * math.prod(shape))
        self.held_bytes = self.queued_images = 0

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        """Read and decompress a request's body, and count its bytes as held until the `with` block ends."""
        options, chunks, size = self._options, [], 0
        if self.queued_images >= options.max_queue:
            raise _busy()
        try:
            try:
                async with asyncio.timeout(options.timeout):
                    async for chunk in _chunks(request, self._max_bytes):
                        chunks.append(chunk)
                        size += len(chunk)
                        self.held_bytes += len(chunk)
                        if self.held_bytes > max(options.max_held_bytes, size):
                            raise _busy()
            except TimeoutError:
                message = f"The body did not arrive within {options.timeout:g} s (--timeout)."
                raise HTTPException(408, message, {"Connection": "close"}) from None
            body = b"".join(chunks)
            chunks.clear()
            yield body
        finally:
            self.held_bytes -= size

    @contextmanager
    def places(self, images: int, own: int = 0) -> Iterator[None]:
        """Reserve a place in the queue for each image, or raise a 429. The request holds `own` already.

        An empty queue takes any request, or a large one would never be run.
        """
        if self.queued_images > own and self.queued_images + images > self._options.max_queue:
            raise _busy()
        self.queued_images += images
        try:
            yield
        finally:
            self.queued_images -= images


def _default_max_bytes(values: int) -> int:
    """Return a body limit that fits a large photo and a tensor of `values` numbers, as JSON up to 256 MiB."""
    as_binary, as_json = 8 * values + (1 << 16), 24 * values
    return max(64 << 20, as_binary, min(as_json, 256 << 20))


def _busy() -> HTTPException:
    return HTTPException(429, "The queue is full. Try again shortly.", {"Retry-After": "1"})


async def _chunks(request: Request, most: int) -> AsyncIterator[bytes]:
    """Yield the body's pieces, decompressed. Raise a 413 if it passes `most` bytes, as sent or expanded."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, "Content-Encoding must be gzip or deflate, or be left out.")
    inflater = None if encoding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
    _require_bytes(int(request.headers.get("content-length", 0)), most)
    sent = expanded = 0
    async for chunk in request.stream():
        sent += len(chunk)
        try:
            piece = chunk if inflater is None else inflater.decompress(chunk, most - expanded + 1)
        except zlib.error as error:
            raise InputError(f"The body is not valid {encoding}: {error}") from None
        expanded += len(piece)
        _require_bytes(max(sent, expanded), most)
        if inflater is not None and inflater.unused_data:
            raise InputError(f"The body goes on after the end of its {encoding} stream.")
        yield piece
    if inflater is not None and not inflater.eof:
        raise InputError(f"The body's {encoding} stream is cut short.")


def _require_bytes(size: int, most: int) -> None:
    if size > most:
        raise HTTPException(413, f"The body is past the limit of {most:,} bytes (--max-bytes).")


def require_count(images: int, most: int) -> None:
    """Raise a 413 if a request holds more than `most` images."""
    if images > most:
        raise HTTPException(413, f"A request may hold at most {most:,} images (--max-files).")
