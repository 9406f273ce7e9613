"""From a picture in any common form to the pixels that the network takes. `prepare` and `scan` share this."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from bater.errors import InputError

MAX_PIXELS = 64_000_000
# Raster formats only: Pillow hands some others to outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "AVIF")

# A file, a file's bytes, an open image, or H x W or H x W x C pixels.
Picture = Path | bytes | Image.Image | np.ndarray


def prepare_image(picture: Picture, shape: tuple[int, int, int]) -> np.ndarray:
    """Turn upright, flatten onto white, convert, then scale and crop the centre. Returns C x H x W uint8."""
    channels, height, width = shape
    image = decode(picture).convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def decode(picture: Picture) -> Image.Image:
    """An upright, opaque, 8-bit image."""
    try:
        if isinstance(picture, np.ndarray):
            return _flattened(Image.fromarray(picture[..., 0] if picture.shape[2:] == (1,) else picture))
        if isinstance(picture, Image.Image):
            return _flattened(picture)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of odd metadata, and of sizes that MAX_PIXELS refuses anyway
            with Image.open(io.BytesIO(picture) if isinstance(picture, bytes) else picture, formats=FORMATS) as image:
                return _flattened(image)
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"far more pixels than the limit of {MAX_PIXELS:,}") from None
    except UnidentifiedImageError:
        raise InputError(f"empty, damaged or not an image in one of {', '.join(FORMATS)}") from None
    except Exception as error:  # Pillow's decoders raise many kinds on damaged files
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _flattened(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise InputError(f"{image.width} x {image.height} is past the limit of {MAX_PIXELS:,} pixels")
    # A verdict on one frame would clear the others unseen. A camera's MPO only adds previews.
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise InputError("holds several frames; save each one as a file")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I") or image.mode == "F":
        return _to_8_bits(np.asarray(image))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("L" if image.mode == "1" else "RGB")


def _to_8_bits(values: np.ndarray) -> Image.Image:
    # Pillow's own conversion clips at 255, which turns a 16-bit image white.
    top = 1 if values.dtype.kind == "f" else 65535
    if not 0 <= values.min() <= values.max() <= top:
        raise InputError(f"its {values.dtype.name} values span [{values.min():g}, {values.max():g}], not [0, {top}]")
    return Image.fromarray((np.rint(values * 255) if top == 1 else values >> 8).astype(np.uint8))
