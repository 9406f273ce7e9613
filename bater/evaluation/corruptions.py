"""Benign corruptions (noise, JPEG, blur, brightness), and the detector's verdicts on the corrupted images."""

from io import BytesIO

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter

from bater.attacks.budget import usable_budget
from bater.core.seeds import step_rng
from bater.data.store import EVALUATION, ImageTable
from bater.detectors.deployed import Detector

JPEG_QUALITY = 75
BLUR_SIGMA = 0.5  # pixels
BRIGHTNESS_CHANGE = 0.15
_BATCH_SIZE = 256


def corruption_table(
    detector: Detector, clean: ImageTable, eps: float, round_to_8_bits: bool, images: int, seed: int
) -> pd.DataFrame:
    """A verdict for each corruption of each of the first `images` evaluation images. 0 means all images."""
    size, rng = usable_budget(eps, round_to_8_bits), step_rng(seed, "harmless/noise")
    frames = []
    for rows in clean.batches(_BATCH_SIZE, clean.first(EVALUATION, images)):
        for corruption, pixels in corrupted_copies(clean.pixels(rows), size, rng).items():
            verdicts = detector.scan(pixels)
            columns = {
                "change": corruption,
                "source": rows["source"].to_numpy(),
                "label": rows["label"].to_numpy(),
                "predicted": verdicts.label,
                "score": verdicts.score,
                "flagged": verdicts.flagged,
            }
            frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


def corrupted_copies(pixels: np.ndarray, noise: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A copy of the images under each corruption, by name. All are N x C x H x W of uint8.

    `noise` is how far the random noise moves each pixel value, on the scale of [0, 1].
    """
    values = pixels.astype(np.float32)
    signs = np.where(rng.random(pixels.shape, np.float32) < 0.5, np.float32(-1), np.float32(1))
    return {
        "noise": _to_bytes(values + signs * round(255 * noise)),
        "jpeg": np.stack([_through_jpeg(image) for image in pixels]),
        "blur": _to_bytes(gaussian_filter(values, BLUR_SIGMA, axes=(2, 3))),
        "darker": _to_bytes(values * (1 - BRIGHTNESS_CHANGE)),
        "brighter": _to_bytes(values * (1 + BRIGHTNESS_CHANGE)),
    }


def _to_bytes(values: np.ndarray) -> np.ndarray:
    return values.round().clip(0, 255).astype(np.uint8)


def _through_jpeg(image: np.ndarray) -> np.ndarray:
    file = BytesIO()
    picture = Image.fromarray(image[0] if len(image) == 1 else image.transpose(1, 2, 0))
    picture.save(file, "JPEG", quality=JPEG_QUALITY)
    return np.atleast_3d(np.asarray(Image.open(file))).transpose(2, 0, 1)
