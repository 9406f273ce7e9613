"""Decoding of files, bytes, Pillow images and arrays to 8-bit pixels. It changes no global setting."""

import io
import math
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from bater.core.errors import InputError
from bater.runtime import tiff
from bater.runtime.depth import STRIP_PIXELS, Peak, is_assumed, to_8_bits, white_of
from bater.runtime.formats import open_image

MAX_PIXELS, MAX_FRAMES, _MAX_PIXELS_IN_FRAMES = 256_000_000, 500, 1_200_000_000
_LEAST_UNCLIPPED = 0.02
# By EXIF orientation. ImageOps.exif_transpose also rewrites the tags, and fails on odd ones.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# The orientations in which the picture's rows are stored as columns, and in which its top is stored last.
_SIDEWAYS, _TOP_LAST = (5, 6, 7, 8), (3, 4, 7, 8)

# A file, a file's bytes, an open image, H x W or H x W x C pixels, or why a table's row holds none of those.
Picture = Path | bytes | Image.Image | np.ndarray | InputError


@dataclass(frozen=True)
class Decoded:
    """A picture's 8-bit pixels as they are stored, with the orientation and background to apply to them.

    They are turned and converted only on demand, so that a large photo need not be in memory twice.

    Attributes:
        stored: The pixels. They may be the caller's own image, and are never changed.
        orientation: The EXIF orientation to undo.
        on_white: Whether what is transparent is laid on white. Otherwise it shows its colour.
        peak: The highest value, if the picture had 16 bits and no stated white level.
        frame: Its number from 0, if the picture has several frames or pages.
        clipped: With `peak`, the pixels that Pillow's own `convert` gives, if they show anything.
    """

    stored: Image.Image
    orientation: int = 1
    on_white: bool = True
    peak: Peak | None = None
    frame: int | None = None
    clipped: Image.Image | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height, once turned."""
        width, height = self.stored.size
        return (height, width) if self.orientation in _SIDEWAYS else (width, height)

    def image(self, mode: str) -> Image.Image:
        """Return the whole picture, turned upright, in the Pillow mode "L" or "RGB"."""
        return self._turn_and_convert(self.stored, mode)

    def strips(self, mode: str) -> Iterator[tuple[int, Image.Image]]:
        """Yield the result of `image` in horizontal strips, each with the number of its first row."""
        for top, strip in self._stored_strips():
            yield top, self._turn_and_convert(strip, mode)

    def warning(self) -> str | None:
        """Return a message that counts the pixels which transparency hides, or None if there are none."""
        if not self.stored.has_transparency_data:
            return None
        alphas = (_with_alpha(strip).getchannel("A") for _, strip in self._stored_strips())
        hidden, total = sum(sum(alpha.histogram()[:255]) for alpha in alphas), math.prod(self.size)
        return f"transparency hides {hidden} of {total} pixels, wholly or in part" if hidden else None

    def _stored_strips(self) -> Iterator[tuple[int, Image.Image]]:
        width, height = self.size
        rows = max(1, STRIP_PIXELS // width)
        if rows >= height:
            yield 0, self.stored
            return
        for top in range(0, height, rows):
            start, end = top, min(top + rows, height)
            if self.orientation in _TOP_LAST:
                start, end = height - end, height - start
            box = (start, 0, end, width) if self.orientation in _SIDEWAYS else (0, start, width, end)
            yield top, self.stored.crop(box)

    def _turn_and_convert(self, image: Image.Image, mode: str) -> Image.Image:
        if self.orientation in _UPRIGHT:
            image = image.transpose(_UPRIGHT[self.orientation])
        if image.has_transparency_data:
            image = _with_alpha(image)
            if self.on_white:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        elif image.mode not in ("1", "L", "RGB"):
            image = image.convert("RGB")
        return image if image.mode == mode else image.convert(mode)


def _with_alpha(image: Image.Image) -> Image.Image:
    image = image.convert("LA") if image.mode == "La" else image
    return image if image.mode == "RGBA" else image.convert("RGBA")


def decode(picture: Picture, upright: bool = True, on_white: bool = True, white_level: int = 0) -> Decoded:
    """Decode a picture, or the first of its frames, or raise an InputError.

    Args:
        picture: What to decode.
        upright: Whether to apply the EXIF orientation.
        on_white: Whether to lay what is transparent on white.
        white_level: The value of white in a picture of more than 8 bits, or 0 for its format's highest.
    """
    with reading():
        if isinstance(picture, InputError):
            raise picture
        if isinstance(picture, np.ndarray):
            image = Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture)
            return _load(image, False, on_white, white_level)
        if isinstance(picture, Image.Image):
            return _load(_loadable(picture), upright, on_white, white_level)
    with open_checked(picture) as (_, image):
        return _load(image, upright, on_white, white_level)


def frames_of(picture: Picture, upright: bool, on_white: bool, white_level: int = 0) -> Iterator[Decoded]:
    """Yield each frame or page of a picture. Each is valid until the next."""
    if isinstance(picture, np.ndarray | InputError):
        return
    with reading(), ExitStack() as stack:
        if isinstance(picture, Image.Image):
            stack.callback(picture.seek, picture.tell())
        image = picture if isinstance(picture, Image.Image) else stack.enter_context(open_checked(picture))[1]
        pixels = 0
        for number in range(count_frames(image)):
            image.seek(number)
            if (pixels := pixels + image.width * image.height) > _MAX_PIXELS_IN_FRAMES:
                raise InputError(f"its frames are past the limit of {_MAX_PIXELS_IN_FRAMES:,} pixels")
            yield _load(image, upright, on_white, white_level)


def frame_of(image: Image.Image) -> int | None:
    """Return the number of the image's current frame, or None if it has just one."""
    # A camera's MPO only adds previews.
    return image.tell() if getattr(image, "is_animated", False) and image.format != "MPO" else None


def count_frames(image: Image.Image) -> int:
    """Return the number of an image's frames or pages. Raise an InputError past the limit."""
    count = 1 if frame_of(image) is None else image.n_frames  # type: ignore[attr-defined]
    if count > MAX_FRAMES:  # a verdict on some would clear the others unseen
        raise InputError(f"has {count:,} frames, past the limit of {MAX_FRAMES}")
    return count


@contextmanager
def open_checked(picture: Path | bytes) -> Iterator[tuple[IO[bytes], ImageFile.ImageFile]]:
    """Yield an open file and its image, whose size is within the limit and whose pixels are not read yet."""
    with reading(), _open(picture) as file:
        _require_size(image := open_image(file))
        yield file, image


@contextmanager
def reading() -> Iterator[None]:
    """Turn whatever a decoder raises into an InputError."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _open(picture: Path | bytes) -> IO[bytes]:
    if isinstance(picture, bytes | bytearray | memoryview):
        return io.BytesIO(picture)
    path = Path(picture)
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise InputError("cannot be read: not a regular file")
    return path.open("rb")


def _loadable(image: Image.Image) -> Image.Image:
    """Return the caller's image, or open its file again if its pixels have not been read yet.

    Loading the caller's would forget its depth, and scrambles an uncompressed TIFF that lies on its side.
    """
    if not isinstance(image, ImageFile.ImageFile) or not image.tile or image.tell():
        return image
    if image.fp is None:
        raise InputError("its file was closed before the pixels were read; pass the path, or call load()")
    return open_image(image.fp) if image.format in ("TIFF", "PNG", "PPM") else image


def _require_size(image: Image.Image) -> None:
    if 0 in image.size:
        raise InputError("has no pixels")
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"{image.width} x {image.height} is past the limit of {MAX_PIXELS:,} pixels")


def _load(image: Image.Image, upright: bool, on_white: bool, white_level: int) -> Decoded:
    """Check the size and format of an open image, and read the pixels of its current frame as 8 bits."""
    _require_size(image)
    frame = frame_of(image)
    if isinstance(image, TiffImageFile):
        tiff.require_readable(image)
        if image.tile:
            tiff.allocate(image)
    white = white_of(image, white_level)
    assumed = is_assumed(image, white, white_level)
    image.load()  # turns a TIFF or a HEIC by itself, and finds the tags at the end of a PNG
    orientation, peak = _orientation(image) if upright else 1, None
    clipped = image.convert("L") if assumed and image.mode.startswith("I") else None
    if clipped and sum(clipped.histogram()[1:255]) < _LEAST_UNCLIPPED * image.width * image.height:
        clipped = None
    if white is not None:
        image, peak = to_8_bits(image, white)
    if image.mode not in ("L", "RGB", "RGBA"):
        Decoded(image.crop((0, 0, 1, 1))).image("RGB")  # a mode that has no conversion fails here
    return Decoded(image, orientation, on_white, peak if assumed else None, frame, clipped)


def _orientation(image: Image.Image) -> int:
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # viewers show a picture with damaged tags as it is stored
        return 1
    return int(value) if value in _UPRIGHT else 1
