"""Scaling of deeper images to 8 bits. Pillow's own conversion clips at 255, which turns them white."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile

from bater.core.errors import InputError
from bater.runtime import tiff

STRIP_PIXELS = 1 << 22
_MOST_12_BITS, _MOST_14_BITS, _MOST_16_BITS = 4095, 16383, 65535


@dataclass(frozen=True)
class Peak:
    """The highest value in a 16-bit image whose white level neither its format nor the user has stated."""

    highest: int

    @property
    def is_dark(self) -> bool:
        """Whether the values fit in 12 bits, as those of many cameras do."""
        return 0 < self.highest <= _MOST_12_BITS

    def describe(self) -> str:
        """Return a message that fewer than 16 bits may be in use, with advice on the white level."""
        likely = (1 << max(8, self.highest.bit_length())) - 1
        return (
            f"the values reach only {self.highest} of {_MOST_16_BITS}, so fewer than 16 bits may be in use. "
            f"Set data.white_level to the value of white, such as {likely}, or to {_MOST_16_BITS} if "
            "the images really are that dark, and run `dvc repro`. Or save them in 8 bits"
        )


def dark_warnings(peaks: Iterable[Peak]) -> list[str]:
    """Return a list of one message if 16-bit images with these peaks need a white level, or else none."""
    values = [peak.highest for peak in peaks if peak.highest]
    # One dim image in 14 bits may be just that, but a whole set of them is not.
    if not values or (min(values) > _MOST_12_BITS and max(values) > _MOST_14_BITS):
        return []
    peak = Peak(max(values) if max(values) <= _MOST_14_BITS else min(values))
    return [f"The white level is needed: in 16-bit images {peak.describe()}."]


def white_of(image: Image.Image, white_level: int) -> int | None:
    """Return the pixel value of white, or None for an image of up to 8 bits. Call it before the pixels load.

    `white_level` is the user's, or 0 for the highest value that the format holds.
    """
    if image.mode == "F":
        return white_level or 1
    if not image.mode.startswith("I"):
        if not _is_16_bit_colour(image):
            return None
        if 0 < white_level < _MOST_16_BITS:
            raise InputError(
                "has 16-bit colour or alpha, of which Pillow reads the top 8 bits only, so data.white_level "
                "cannot be applied; save it in 8 bits, or as 16-bit grey"
            )
        return _MOST_16_BITS
    if _is_scaled_on_load(image):
        return _MOST_16_BITS
    if image.mode == "I" and image.format != "PPM":  # Pillow opens 16-bit PGM in this mode too
        if not white_level:
            raise InputError(
                "signed or 32-bit integer pixels have no known white; save 8 or 16 unsigned bits, or set "
                "data.white_level"
            )
        return white_level
    most = (1 << tiff.bits_per_sample(image)) - 1 if isinstance(image, TiffImageFile) else _MOST_16_BITS
    return min(white_level or most, most)


def is_assumed(image: Image.Image, white: int | None, white_level: int) -> bool:
    """Return whether `white` is 65535 only because nothing states it. Call it before the pixels load."""
    return white == _MOST_16_BITS and not white_level and not _is_scaled_on_load(image)


def _is_scaled_on_load(image: Image.Image) -> bool:
    """Return whether the file states its white level, which its decoder scales to 16 bits."""
    return image.format == "HEIF" or _ppm_maximum(image) not in (None, _MOST_16_BITS)


def _is_16_bit_colour(image: Image.Image) -> bool:
    if isinstance(image, TiffImageFile):
        return tiff.bits_per_sample(image) == 16
    if image.format == "PNG" and (tiles := getattr(image, "tile", None)):
        return tiles[0].args.endswith(";16B")
    return _ppm_maximum(image) == _MOST_16_BITS


def _ppm_maximum(image: Image.Image) -> int | None:
    """Return the maximum value in a PPM's or PGM's header if Pillow scales by it, or else None."""
    tiles = getattr(image, "tile", None)
    return tiles[0].args[-1] if image.format == "PPM" and tiles and tiles[0].codec_name != "raw" else None


def to_8_bits(image: Image.Image, white: int) -> tuple[Image.Image, Peak]:
    """Scale a loaded image from [0, white] to 8 bits, and return it with its peak. Refuse values outside."""
    if len(image.getbands()) > 1:  # Pillow has kept the top 8 bits
        return image, Peak(256 * int(np.max(image.getextrema()[:3])) + 255)
    transparent = image.info.get("transparency")
    result = Image.new("L" if transparent is None else "LA", image.size)
    highest, rows = 0.0, max(1, STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        box = 0, top, image.width, min(top + rows, image.height)
        values = np.asarray(image if rows >= image.height else image.crop(box))
        low, high = values.min(), values.max()
        if not 0 <= low <= high <= white:
            raise InputError(
                f"its {values.dtype.name} values span [{low:g}, {high:g}], not [0, {white}]; "
                "data.white_level sets the upper end"
            )
        highest, grey = max(highest, float(high)), _scale(values, white)
        grey = ~grey if tiff.is_white_zero(image) else grey
        if transparent is not None:
            grey = np.dstack([grey, np.where(values == transparent, 0, 255).astype(np.uint8)])
        result.paste(Image.fromarray(grey), box)
    return result, Peak(int(highest))


def _scale(values: np.ndarray, white: int) -> np.ndarray:
    if values.dtype.kind == "f" or white < 255:
        return np.rint(values * (255 / white)).astype(np.uint8)
    if white & (white + 1) == 0:  # a whole number of bits, of which the top 8 are kept
        return (values >> (white.bit_length() - 8)).astype(np.uint8)
    return (values.astype(np.int64) * 256 // (white + 1)).astype(np.uint8)
