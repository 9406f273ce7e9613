"""From a picture to the pixels that the network takes. Every way in, stage or scan, goes through here."""

import numpy as np
from PIL import Image, ImageOps

from bater.core.errors import InputError
from bater.data.decode import MAX_PIXELS, Picture, decode
from bater.settings.served import Preprocessing


def prepare_image(
    picture: Picture, shape: tuple[int, int, int], preprocessing: Preprocessing | None = None
) -> np.ndarray:
    """The picture as C x H x W uint8, by a served model's preprocessing if one is given.

    Without one it is turned upright, laid on white, scaled to cover `shape` and cropped at the centre.
    """
    channels, height, width = shape
    if preprocessing is not None:
        return resize_and_crop(open_original(picture, channels, preprocessing), preprocessing)
    image = decode(picture).convert("L" if channels == 1 else "RGB")
    if image.size != (width, height):
        image = ImageOps.fit(image, (width, height), Image.Resampling.BICUBIC)
    return as_array(image)


def open_original(picture: Picture, channels: int, preprocessing: Preprocessing) -> Image.Image:
    """The picture at its own size, decoded as the served model's loader does it."""
    return decode(picture, preprocessing.upright, on_white=False).convert("L" if channels == 1 else "RGB")


def resize_and_crop(image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """The served model's input, C x H x W uint8, bit for bit as its own library makes it."""
    height, width = resized_size(image.height, image.width, preprocessing)
    if preprocessing.backend == "torch":
        resized = _resized_by_torch(as_array(image), height, width, preprocessing.interpolation)
    else:
        resized = as_array(image.resize((width, height), resampling(preprocessing)))
    rows, columns = crop_window(height, width, preprocessing)
    return resized[:, rows, columns]


def resized_size(height: int, width: int, preprocessing: Preprocessing) -> tuple[int, int]:
    """The height and width after the resize. The long side is rounded down, as all three libraries do."""
    if len(preprocessing.resize) == 2:
        return preprocessing.resize[0], preprocessing.resize[1]
    short = preprocessing.resize[0]
    long = int(short * max(height, width) / min(height, width))
    if short * long > MAX_PIXELS:
        raise InputError(f"{width} x {height} is so narrow that resizing it passes {MAX_PIXELS:,} pixels")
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


def _resized_by_torch(pixels: np.ndarray, height: int, width: int, interpolation: str) -> np.ndarray:
    # Imported late, since `prepare` otherwise starts without PyTorch.
    import torch
    from torchvision.transforms.v2 import InterpolationMode, functional

    mode = InterpolationMode("nearest-exact" if interpolation == "nearest" else interpolation)
    return functional.resize(torch.from_numpy(pixels.copy()), [height, width], mode, antialias=True).numpy()
