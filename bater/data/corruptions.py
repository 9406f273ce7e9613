"""Benign corruptions, such as JPEG and blur. Each takes and returns a C x H x W uint8 image."""

from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance
from scipy import ndimage

from bater.runtime.preprocess import as_array, as_image


@dataclass(frozen=True)
class Corruption:
    """A corruption `apply(image, strength, rng)`, with the range of strengths that fitting draws from."""

    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    low: float
    high: float

    def at_random(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Corrupt the image at a strength drawn uniformly between `low` and `high`."""
        return self.apply(image, rng.uniform(self.low, self.high), rng)


def noise(image: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    """Add Gaussian noise, whose standard deviation is in grey levels."""
    return _to_bytes(image + deviation * rng.standard_normal(image.shape, np.float32))


def sign_noise(image: np.ndarray, levels: float, rng: np.random.Generator) -> np.ndarray:
    """Move each value up or down at random by `levels` grey levels, as far as an L-inf attack would."""
    signs = np.where(rng.random(image.shape, np.float32) < 0.5, np.float32(-1), np.float32(1))
    return _to_bytes(image + signs * round(levels))


def jpeg(image: np.ndarray, quality: float, rng: np.random.Generator) -> np.ndarray:
    file = BytesIO()
    as_image(image).save(file, "JPEG", quality=round(quality))
    return as_array(Image.open(file))


def blur(image: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Apply a Gaussian blur, with sigma in pixels."""
    return _to_bytes(ndimage.gaussian_filter(image.astype(np.float32), sigma, axes=(1, 2)))


def brightness(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    return _to_bytes(image.astype(np.float32) * factor)


def contrast(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    return _to_bytes((image - image.mean()) * factor + image.mean())


def gamma(image: np.ndarray, exponent: float, rng: np.random.Generator) -> np.ndarray:
    """Raise the values, scaled to [0, 1], to a power. An exponent above 1 darkens the greys."""
    return _to_bytes(255 * (image / 255) ** exponent)


def sharpen(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """Apply Pillow's sharpness enhancement. A factor below 1 softens."""
    return as_array(ImageEnhance.Sharpness(as_image(image)).enhance(factor))


def rotate(image: np.ndarray, degrees: float, rng: np.random.Generator) -> np.ndarray:
    """Rotate about the centre with bilinear interpolation. The nearest edge pixels fill the corners."""
    turned = ndimage.rotate(image.astype(np.float32), degrees, (1, 2), reshape=False, order=1, mode="nearest")
    return _to_bytes(turned)


def resize(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """Scale both sides by `factor`, bicubically."""
    height, width = (max(1, round(side * factor)) for side in image.shape[1:])
    return as_array(as_image(image).resize((width, height), Image.Resampling.BICUBIC))


def moire(image: np.ndarray, depth: float, rng: np.random.Generator) -> np.ndarray:
    """Shade the image by a few waves of random direction and length, as a resize that skips pixels can."""
    down, across = np.ogrid[: image.shape[1], : image.shape[2]]
    turns = rng.uniform(-np.pi, np.pi, (rng.integers(1, 5), 3))
    waves = sum(np.sin(a * down + b * across + phase) for a, b, phase in turns) / np.sqrt(len(turns))
    return _to_bytes(image * (1 + depth * waves))


def saturation(image: np.ndarray, factor: float, rng: np.random.Generator) -> np.ndarray:
    """Scale the colours' distance from grey. A factor of 0 or less gives a grey image."""
    return as_array(ImageEnhance.Color(as_image(image)).enhance(max(factor, 0)))


def posterise(image: np.ndarray, levels: float, rng: np.random.Generator) -> np.ndarray:
    """Round each channel to a few levels."""
    step = 255 / (round(levels) - 1)
    return _to_bytes((image / step).round() * step)


def marks(image: np.ndarray, count: float, rng: np.random.Generator) -> np.ndarray:
    """Scribble zigzags in random colours, each within a part of the image."""
    draw, size = ImageDraw.Draw(picture := as_image(image).copy()), np.array(image.shape[:0:-1])
    for _ in range(round(count)):
        points = size * (rng.uniform(0.1, 0.9, 2) + rng.uniform(0.05, 0.4, 2) * rng.uniform(-1, 1, (12, 2)))
        colour = tuple((255 * rng.integers(2, size=len(image))).tolist())
        draw.line(points.ravel().tolist(), colour, 1 + int(size.min() * rng.uniform(0, 0.015)))
    return as_array(picture)


def border(image: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Add a black or white border, as wide as a share of each side."""
    widths = [(0, 0), *((round(side * share),) * 2 for side in image.shape[1:])]
    return np.pad(image, widths, constant_values=255 * rng.integers(2))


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
    "moire": Corruption(moire, 0.03, 0.4),
    "saturation": Corruption(saturation, -0.7, 1.8),
    "posterise": Corruption(posterise, 3, 12),
    "marks": Corruption(marks, 1, 4),
    "border": Corruption(border, 0.05, 0.3),
}
