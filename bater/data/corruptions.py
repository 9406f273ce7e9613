"""Benign corruptions: changes that an honest image may go through. Each maps C x H x W uint8 to the same."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageEnhance
from scipy import ndimage

from bater.runtime.preprocess import as_array, as_image


@dataclass(frozen=True)
class Corruption:
    """`apply(image, strength, rng)` corrupts an image. Fitting draws strengths between `low` and `high`."""

    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    low: float
    high: float

    def at_random(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.apply(image, rng.uniform(self.low, self.high), rng)


def noise(image: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Gaussian noise, with the deviation in grey levels."""
    return _to_bytes(image + deviation * rng.standard_normal(image.shape, np.float32))


def sign_noise(image: np.ndarray, levels: float, rng: np.random.Generator) -> np.ndarray:
    """Each value moves up or down by `levels`, as far as under an L-inf attack."""
    signs = np.where(rng.random(image.shape, np.float32) < 0.5, np.float32(-1), np.float32(1))
    return _to_bytes(image + signs * round(levels))


def jpeg(image: np.ndarray, quality: float, rng: np.random.Generator) -> np.ndarray:
    file = BytesIO()
    as_image(image).save(file, "JPEG", quality=round(quality))
    return as_array(Image.open(file))


def blur(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """A Gaussian blur, with sigma in pixels."""
    return _to_bytes(ndimage.gaussian_filter(image.astype(np.float32), sigma, axes=(1, 2)))


def brightness(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    return _to_bytes(image.astype(np.float32) * factor)


def contrast(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    return _to_bytes((image - image.mean()) * factor + image.mean())


def gamma(image: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
    """A power of the values in [0, 1]. An exponent above 1 darkens the greys."""
    return _to_bytes(255 * (image / 255) ** exponent)


def sharpen(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """Pillow's sharpness enhancement. A factor below 1 softens."""
    return as_array(ImageEnhance.Sharpness(as_image(image)).enhance(factor))


def rotate(image: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """A bilinear rotation about the centre. The edge fills the corners."""
    turned = ndimage.rotate(image.astype(np.float32), degrees, (1, 2), reshape=False, order=1, mode="nearest")
    return _to_bytes(turned)


def resize(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """A bicubic resize. It is the one corruption that changes the height and the width."""
    height, width = (max(1, round(side * factor)) for side in image.shape[1:])
    return as_array(as_image(image).resize((width, height), Image.Resampling.BICUBIC))


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


# By their names in detector.corruptions.
CORRUPTIONS = {
    "noise": Corruption(noise, 1, 6),
    "jpeg": Corruption(jpeg, 40, 95),
    "blur": Corruption(blur, 0.3, 1.3),
    "brightness": Corruption(brightness, 0.55, 1.2),
    "contrast": Corruption(contrast, 0.7, 1.15),
    "resize": Corruption(resize, 0.5, 1.3),
    "gamma": Corruption(gamma, 0.7, 1.4),
    "sharpen": Corruption(sharpen, 1.5, 4),
    "rotate": Corruption(rotate, -8, 8),
}
