"""Decoding a picture in any common form."""

import io
import stat
import warnings
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from bater.core.errors import InputError

MAX_PIXELS = 64_000_000
# Raster formats only: Pillow hands some others to outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")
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

# A file, a file's bytes, an open image, or H x W or H x W x C pixels.
Picture = Path | bytes | Image.Image | np.ndarray


def decode(picture: Picture, upright: bool = True, on_white: bool = True) -> Image.Image:
    """Decode a picture to an 8-bit Pillow image, or raise an InputError.

    `upright` applies the EXIF orientation. What is transparent is laid `on_white`, or else shows its colour.
    """
    flattened = partial(_flattened, upright=upright, on_white=on_white)
    try:
        if isinstance(picture, np.ndarray):
            return flattened(Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture))
        if isinstance(picture, Image.Image):
            return flattened(picture)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd metadata, and of sizes that MAX_PIXELS refuses anyway
            # Given a path, Pillow maps the file, which scrambles an uncompressed TIFF that lies on its side.
            with _opened(picture) as file:
                return flattened(Image.open(file, formats=FORMATS))
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"far more pixels than the limit of {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise InputError(f"empty, damaged or not an image in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _opened(picture: Path | bytes) -> IO[bytes]:
    if isinstance(picture, bytes):
        return io.BytesIO(picture)
    path = Path(picture)
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise InputError("cannot be read: not a regular file")
    return path.open("rb")


def _flattened(image: Image.Image, upright: bool, on_white: bool) -> Image.Image:
    if 0 in image.size:
        raise InputError("has no pixels")
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"{image.width} x {image.height} is past the limit of {MAX_PIXELS:,} pixels")
    # A verdict on one frame would clear the others unseen. A camera's MPO only adds previews.
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise InputError("holds several frames; save each one as a file")
    # Pillow opens 16-bit PGM in this mode too. Anything else in it may span 8, 16 or 32 bits.
    if image.mode == "I" and image.format != "PPM":
        raise InputError("signed or 32-bit integer pixels have no known white; save 8 or 16 unsigned bits")
    image.load()  # turns a TIFF by itself, and finds the tags at the end of a PNG
    if upright and (turn := _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith("I") or image.mode == "F":
        return _to_8_bits(np.asarray(image), image.info.get("transparency") if on_white else None)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image) if on_white else image
    return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")


def _to_8_bits(values: np.ndarray, transparent: int | None) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit image white.
    top = 1 if values.dtype.kind == "f" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise InputError(
            f"its {values.dtype.name} values span [{values.min():g}, {values.max():g}], not [0, {top}]"
        )
    if transparent is not None:
        values = np.where(values == transparent, top, values)
    return Image.fromarray((np.rint(values * 255) if top == 1 else values >> 8).astype(np.uint8))
