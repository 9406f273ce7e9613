"""Checks of TIFF files, some kinds of which Pillow opens without complaint and reads wrongly."""

import sys
from typing import Any

from PIL import Image
from PIL import TiffImagePlugin as Tiff

from bater.core.errors import InputError

_NEW_SUBFILE_TYPE = 254
_WHITE_IS_ZERO, _YCBCR = 0, 6
_SIGNED = 2
_SEPARATE_PLANES = 2


def bits_per_sample(image: Tiff.TiffImageFile) -> int:
    return _first(image, Tiff.BITSPERSAMPLE, 1)


def is_white_zero(image: Image.Image) -> bool:
    """Return whether the image is a TIFF in which 0 is white. Pillow inverts those only at up to 8 bits."""
    return (
        isinstance(image, Tiff.TiffImageFile)
        and _first(image, Tiff.PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
    )


def require_readable(image: Tiff.TiffImageFile) -> None:
    """Raise an InputError for a kind of TIFF whose pixels Pillow reads wrongly."""
    if _first(image, _NEW_SUBFILE_TYPE, 0) & 1 and not image.tell():
        raise InputError("starts with a preview, as a camera's raw file does; export it as JPEG or PNG")
    bits, colours = bits_per_sample(image), _first(image, Tiff.PHOTOMETRIC_INTERPRETATION, _WHITE_IS_ZERO)
    compressed = _first(image, Tiff.COMPRESSION, 1) != 1
    planes = _first(image, Tiff.PLANAR_CONFIGURATION) == _SEPARATE_PLANES
    native = (image.tag_v2.prefix == Tiff.II) == (sys.byteorder == "little")
    misread = {
        "signed 8-bit pixels": bits == 8 and _first(image, Tiff.SAMPLEFORMAT) == _SIGNED,
        "uncompressed planes of this kind": (
            planes and not compressed and (bits != 8 or colours == _WHITE_IS_ZERO)
        ),
        "planes of grey and alpha": planes and image.mode in ("LA", "La", "PA"),
        "compressed pixels of this type and byte order": compressed
        and not native
        and image.mode in ("I", "F"),
        "uncompressed, subsampled YCbCr": (
            colours == _YCBCR and not compressed and _first(image, Tiff.YCBCRSUBSAMPLING, 2) != 1
        ),
    }
    for kind, found in misread.items():
        if found:
            raise InputError(f"is a TIFF with {kind}, which Pillow reads wrongly; save it as PNG")


def allocate(image: Tiff.TiffImageFile) -> None:
    """Allocate the memory for a TIFF's pixels. If Pillow did that itself, it would apply its pixel limit."""
    stored_size = image.tag_v2[Tiff.IMAGEWIDTH], image.tag_v2[Tiff.IMAGELENGTH]
    image.im = Image.new(image.mode, stored_size, None).im


def _first(image: Tiff.TiffImageFile, tag: int, default: int | None = None) -> Any:
    value = image.tag_v2.get(tag, default)
    return value[0] if isinstance(value, tuple) else value
