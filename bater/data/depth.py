"""Images of more than 8 bits. Pillow's own conversion clips them at 255, which turns them white."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile

from bater.core.errors import InputError
from bater.data import tiff

STRIP_PIXELS = 1 << 22
_MOST_16_BITS = 65535
_DARK_SHARE = 1 / 16


@dataclass(frozen=True)
class Peak:
    """The highest value in an image of more than 8 bits, and the value that was read as white."""

    highest: float
    white: int

    @property
    def share(self) -> float:
        return self.highest / self.white

    @property
    def is_dark(self) -> bool:
        """Whether the values never leave the bottom sixteenth, as those of 12 bits in 16 do not."""
        return 0 < self.share < _DARK_SHARE

    def describe(self) -> str:
        likely = max(1, (1 << int(self.highest).bit_length()) - 1)
        return (
            f"nearly black: the values reach {self.highest:g}, and {self.white} is read as white. If fewer "
            f"bits are in use, set data.white_level to the value of white, such as {likely}, before fitting"
        )


def dark_warnings(peaks: Iterable[Peak]) -> list[str]:
    """A warning if a data set has images of more than 8 bits, and all are dark. It is given their peaks."""
    brightest = max(peaks, key=lambda peak: peak.share, default=None)
    if brightest is None or not brightest.is_dark:
        return []
    return [f"warning: the images of more than 8 bits are all {brightest.describe()}."]


def white_of(image: Image.Image, white_level: int) -> int | None:
    """The value of white, or None for an image of up to 8 bits. Ask before the pixels are loaded.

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
    if image.format == "HEIF" or _ppm_maximum(image) not in (None, _MOST_16_BITS):
        return _MOST_16_BITS  # these state their white, and are scaled by it as they load
    if image.mode == "I" and image.format != "PPM":  # Pillow opens 16-bit PGM in this mode too
        if not white_level:
            raise InputError(
                "signed or 32-bit integer pixels have no known white; save 8 or 16 unsigned bits, or set "
                "data.white_level"
            )
        return white_level
    most = (1 << tiff.bits_per_sample(image)) - 1 if isinstance(image, TiffImageFile) else _MOST_16_BITS
    return min(white_level or most, most)


def _is_16_bit_colour(image: Image.Image) -> bool:
    if isinstance(image, TiffImageFile):
        return tiff.bits_per_sample(image) == 16
    if image.format == "PNG" and (tiles := getattr(image, "tile", None)):
        return tiles[0].args.endswith(";16B")
    return _ppm_maximum(image) == _MOST_16_BITS


def _ppm_maximum(image: Image.Image) -> int | None:
    """The white that a PPM or PGM states, where Pillow scales by it."""
    tiles = getattr(image, "tile", None)
    return tiles[0].args[-1] if image.format == "PPM" and tiles and tiles[0].codec_name != "raw" else None


def to_8_bits(image: Image.Image, white: int) -> tuple[Image.Image, Peak]:
    """A loaded image, for which `white_of` gave `white`, in 8 bits. Values past white raise InputError."""
    if len(image.getbands()) > 1:  # Pillow has kept the top 8 bits
        highest = np.max(image.getextrema()[:3])
        return image, Peak(256 * int(highest) + 255 if highest else 0, white)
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
        highest, grey = max(highest, float(high)), _scaled(values, white)
        grey = ~grey if tiff.is_white_zero(image) else grey
        if transparent is not None:
            grey = np.dstack([grey, np.where(values == transparent, 0, 255).astype(np.uint8)])
        result.paste(Image.fromarray(grey), box)
    return result, Peak(highest, white)


def _scaled(values: np.ndarray, white: int) -> np.ndarray:
    if values.dtype.kind == "f" or white < 255:
        return np.rint(values * (255 / white)).astype(np.uint8)
    if white & (white + 1) == 0:  # a whole number of bits, of which the top 8 are kept
        return (values >> (white.bit_length() - 8)).astype(np.uint8)
    return (values.astype(np.int64) * 256 // (white + 1)).astype(np.uint8)
