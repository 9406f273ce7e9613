"""The resizing and cropping that turn a picture into the network's input, for all stages and scans."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from bater.core.errors import InputError
from bater.runtime.decode import Decoded, Picture, decode
from bater.runtime.filters import decode_by_opencv, resize_array, resize_as_torchvision
from bater.settings.served import Preprocessing

# The most pixels of which a second copy is made. A larger photo is resized in strips.
_MOST_COPIED = 64_000_000
_MODES = {1: "L", 3: "RGB"}

Box = tuple[float, float, float, float]


def prepare_image(
    picture: Picture,
    shape: tuple[int, int, int],
    preprocessing: Preprocessing | None = None,
    white_level: int = 0,
) -> np.ndarray:
    """Decode a picture, and resize and crop it to C x H x W uint8 by the model's preprocessing.

    Without one it is turned upright, laid on white, scaled to cover `shape` and cropped at the centre.
    """
    return network_input(decode_for(picture, preprocessing, white_level), shape, preprocessing)


def decoding_choices(preprocessing: Preprocessing | None) -> list[tuple[bool, bool]]:
    """List the ways in which the model's loader may decode a file, as `upright` and `on_white` of `decode`.

    A preprocessing states the one way. Without one, any is possible, and the first is bater's own.
    """
    if preprocessing is None:
        return [(True, True), (True, False), (False, True), (False, False)]
    return [(preprocessing.upright, preprocessing.on_white)]


def decode_for(picture: Picture, preprocessing: Preprocessing | None, white_level: int = 0) -> Decoded:
    """Decode a picture at its own size, in the first of the `decoding_choices`."""
    if preprocessing and preprocessing.reader != "pillow" and isinstance(picture, Path | bytes):
        return decode_by_opencv(picture, preprocessing.upright, preprocessing.reader == "cv2-grey")
    return decode(picture, *decoding_choices(preprocessing)[0], white_level)


def network_input(
    decoded: Decoded, shape: tuple[int, int, int], preprocessing: Preprocessing | None = None
) -> np.ndarray:
    """Resize and crop a decoded picture to C x H x W uint8, by the preprocessing or else to cover `shape`."""
    channels, height, width = shape
    if preprocessing is None:
        box = _centre_box(decoded.size, width, height)
        return as_array(resized(decoded, channels, (width, height), Image.Resampling.BICUBIC, box))
    height, width = resized_size(*decoded.size[::-1], preprocessing)
    if not preprocessing.has_pillows_filter:
        pixels = as_array(decoded.image(_MODES[channels]))
        pixels = resize_array(pixels, height, width, preprocessing.interpolation)
    elif preprocessing.backend == "torch":
        resize = partial(resize_as_torchvision, width=width, interpolation=preprocessing.interpolation)
        if _is_large(decoded):
            image = _resize_rows(
                decoded, channels, width, lambda strip: as_image(resize(as_array(strip), strip.height))
            )
        else:
            image = decoded.image(_MODES[channels])
        pixels = resize(as_array(image), height)
    else:
        pixels = as_array(resized(decoded, channels, (width, height), resampling(preprocessing)))
    rows, columns = crop_window(height, width, preprocessing)
    if not preprocessing.letterbox:
        return pixels[:, rows, columns]
    padded = np.full(shape, np.reshape(preprocessing.fill[:channels], (-1, 1, 1)), np.uint8)
    padded[:, rows, columns] = pixels
    return padded


def resize_and_crop(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """Apply a model's preprocessing to a grey or RGB Pillow image, and return C x H x W uint8."""
    height, width = preprocessing.crop
    return network_input(
        Decoded(image, on_white=False), (len(image.getbands()), height, width), preprocessing
    )


def resized(
    decoded: Decoded, channels: int, size: tuple[int, int], method: Image.Resampling, box: Box | None = None
) -> Image.Image:
    """Resize the picture, or the part of it in `box`, with Pillow. `size` is the width and the height."""
    if decoded.size == size:
        return decoded.image(_MODES[channels])
    if not _is_large(decoded):
        return decoded.image(_MODES[channels]).resize(size, method, box)
    (left, top, right, bottom), width = box or (0, 0, *decoded.size), size[0]

    def narrow(strip: Image.Image) -> Image.Image:
        return strip.resize((width, strip.height), method, (left, 0, right, strip.height))

    return _resize_rows(decoded, channels, width, narrow).resize(size, method, (0, top, width, bottom))


def _is_large(decoded: Decoded) -> bool:
    return math.prod(decoded.size) > _MOST_COPIED


def _resize_rows(
    decoded: Decoded, channels: int, width: int, narrow: Callable[[Image.Image], Image.Image]
) -> Image.Image:
    """Resize a large picture to `width`, at its full height, by calling `narrow` on one strip at a time.

    Pillow and torch resize each row, round, and then resize each column. So strips change no pixel.
    """
    result = Image.new(_MODES[channels], (width, decoded.size[1]))
    for top, strip in decoded.strips(result.mode):
        result.paste(narrow(strip), (0, top))
    return result


def _centre_box(size: tuple[int, int], width: int, height: int) -> Box:
    """Return the largest centred box with the proportions of width x height, as `ImageOps.fit` does."""
    ratio, wanted = size[0] / size[1], width / height
    kept_width = wanted * size[1] if ratio > wanted else size[0]
    kept_height = size[0] / wanted if ratio < wanted else size[1]
    left, top = (size[0] - kept_width) / 2, (size[1] - kept_height) / 2
    return left, top, left + kept_width, top + kept_height


def resized_size(height: int, width: int, preprocessing: Preprocessing) -> tuple[int, int]:
    """Return the height and the width that the preprocessing resizes an image to, before the crop.

    torchvision, timm and transformers round the other side down, and albumentations to the nearest.
    """
    steps = preprocessing

    def scaled(side: int, new: int, old: int) -> int:
        return max(1, side * new // old if steps.side_rounding == "down" else round(side * (new / old)))

    if steps.letterbox:
        ratio = min(zip(steps.crop, (height, width), strict=True), key=lambda sides: sides[0] / sides[1])
        return scaled(height, *ratio), scaled(width, *ratio)
    if len(steps.resize) == 2:
        return steps.resize[0], steps.resize[1]
    long = scaled(max(height, width), short := steps.resize[0], min(height, width))
    if short * long > _MOST_COPIED:
        raise InputError(f"{width} x {height} is so narrow that resizing it passes {_MOST_COPIED:,} pixels")
    return (long, short) if width <= height else (short, long)


def crop_window(height: int, width: int, preprocessing: Preprocessing) -> tuple[slice, slice]:
    """Return the rows and the columns that the preprocessing's centre crop keeps of a resized image.

    With letterboxing, they are instead those of the input that the image covers.
    """

    def span(side: int, kept: int) -> slice:
        if preprocessing.letterbox == "corner":
            return slice(0, side)
        side, kept = max(side, kept), min(side, kept)
        start = (side - kept) // 2 if preprocessing.crop_rounding == "down" else round((side - kept) / 2)
        return slice(start, start + kept)

    return span(height, preprocessing.crop[0]), span(width, preprocessing.crop[1])


def resampling(preprocessing: Preprocessing) -> Image.Resampling:
    """Return the Pillow filter that the preprocessing resizes with."""
    return Image.Resampling[preprocessing.interpolation.upper()]


def as_array(image: Image.Image) -> np.ndarray:
    """Convert a grey or RGB Pillow image to C x H x W uint8."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def as_image(pixels: np.ndarray) -> Image.Image:
    """Convert C x H x W uint8 to a grey or RGB Pillow image."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
