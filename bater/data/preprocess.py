"""From a picture to the pixels that the network takes. Every way in, stage or scan, goes through here."""

from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from bater.core.errors import InputError
from bater.data.decode import Decoded, Picture, decode
from bater.settings.served import Preprocessing

# The most pixels of which a second copy is made. A larger photo is resized in strips.
_MOST_COPIED = 64_000_000

Box = tuple[float, float, float, float]


def prepare_image(
    picture: Picture,
    shape: tuple[int, int, int],
    preprocessing: Preprocessing | None = None,
    white_level: int = 0,
) -> np.ndarray:
    """The picture as C x H x W uint8, by a served model's preprocessing if one is given.

    Without one it is turned upright, laid on white, scaled to cover `shape` and cropped at the centre.
    """
    return network_input(decode_for(picture, preprocessing, white_level), shape, preprocessing)


def decode_for(picture: Picture, preprocessing: Preprocessing | None, white_level: int = 0) -> Decoded:
    """The picture at its own size, decoded as the served model's loader does it if there is one."""
    if preprocessing is None:
        return decode(picture, white_level=white_level)
    return decode(picture, preprocessing.upright, on_white=False, white_level=white_level)


def network_input(
    decoded: Decoded, shape: tuple[int, int, int], preprocessing: Preprocessing | None = None
) -> np.ndarray:
    """What `decode_for` returned, resized and cropped to C x H x W uint8."""
    channels, height, width = shape
    if preprocessing is None:
        resize = partial(Image.Image.resize, resample=Image.Resampling.BICUBIC)
        return as_array(
            resized(decoded, channels, (width, height), resize, _centre(decoded.size, width, height))
        )
    height, width = resized_size(*decoded.size[::-1], preprocessing)
    if preprocessing.backend == "torch":
        pixels = resized(decoded, channels, (width, height), partial(_resized_by_torch, preprocessing))
    else:
        resize = partial(Image.Image.resize, resample=resampling(preprocessing))
        pixels = resized(decoded, channels, (width, height), resize)
    rows, columns = crop_window(height, width, preprocessing)
    return as_array(pixels)[:, rows, columns]


def resize_and_crop(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """A served model's input for a grey or RGB image, C x H x W uint8, exactly as its library makes it."""
    height, width = preprocessing.crop
    return network_input(
        Decoded(image, on_white=False), (len(image.getbands()), height, width), preprocessing
    )


def resized(
    decoded: Decoded,
    channels: int,
    size: tuple[int, int],
    resize: Callable[..., Image.Image],
    box: Box | None = None,
) -> Image.Image:
    """The picture, or the part of it in `box`, at a width and height. `resize(image, size, box=)` does it."""
    mode, (width, height) = "L" if channels == 1 else "RGB", decoded.size
    if (width, height) == size:
        return decoded.image(mode)
    left, top, right, bottom = box or (0, 0, width, height)
    if width * height <= _MOST_COPIED:
        return resize(decoded.image(mode), size, box=(left, top, right, bottom))
    # Pillow and torch resize each row, round, and then resize each column. So strips give the same pixels.
    narrow = Image.new(mode, (size[0], height))
    for row, strip in decoded.strips(mode):
        narrow.paste(resize(strip, (size[0], strip.height), box=(left, 0, right, strip.height)), (0, row))
    return resize(narrow, size, box=(0, top, size[0], bottom))


def _centre(size: tuple[int, int], width: int, height: int) -> Box:
    """The largest box at the centre with the proportions of width x height, as `ImageOps.fit` takes it."""
    ratio, wanted = size[0] / size[1], width / height
    kept_width = wanted * size[1] if ratio > wanted else size[0]
    kept_height = size[0] / wanted if ratio < wanted else size[1]
    left, top = (size[0] - kept_width) / 2, (size[1] - kept_height) / 2
    return left, top, left + kept_width, top + kept_height


def resized_size(height: int, width: int, preprocessing: Preprocessing) -> tuple[int, int]:
    """The height and width after the resize. The long side is rounded down, as all three libraries do."""
    if len(preprocessing.resize) == 2:
        return preprocessing.resize[0], preprocessing.resize[1]
    short = preprocessing.resize[0]
    long = int(short * max(height, width) / min(height, width))
    if short * long > _MOST_COPIED:
        raise InputError(f"{width} x {height} is so narrow that resizing it passes {_MOST_COPIED:,} pixels")
    return (long, short) if width <= height else (short, long)


def crop_window(height: int, width: int, preprocessing: Preprocessing) -> tuple[slice, slice]:
    """The rows and the columns that are kept of a resized image."""

    def span(side: int, kept: int) -> slice:
        start = (side - kept) // 2 if preprocessing.crop_rounding == "down" else round((side - kept) / 2)
        return slice(start, start + kept)

    return span(height, preprocessing.crop[0]), span(width, preprocessing.crop[1])


def resampling(preprocessing: Preprocessing) -> Image.Resampling:
    return Image.Resampling[preprocessing.interpolation.upper()]


def as_array(image: Image.Image) -> np.ndarray:
    """A grey or RGB image as C x H x W uint8."""
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def as_image(pixels: np.ndarray) -> Image.Image:
    """C x H x W uint8 as a grey or RGB image."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))


def _resized_by_torch(
    preprocessing: Preprocessing, image: Image.Image, size: tuple[int, int], box: Box
) -> Image.Image:
    """The image at a width and height. `box` is always the whole of it."""
    # Imported late, since `prepare` otherwise starts without PyTorch.
    import torch
    from torchvision.transforms.v2 import InterpolationMode, functional

    name = preprocessing.interpolation
    mode = InterpolationMode("nearest-exact" if name == "nearest" else name)
    pixels = torch.from_numpy(as_array(image).copy())
    return as_image(functional.resize(pixels, [size[1], size[0]], mode, antialias=True).numpy())
