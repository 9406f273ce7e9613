"""The photos behind a served model's inputs: the column `file` of an image table, one encoded image a row."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import pyarrow as pa
from PIL import Image

from bater.data.store import FILE
from bater.runtime.preprocess import as_array, as_image, resize_and_crop
from bater.settings.served import Preprocessing


def encode(image: Image.Image) -> bytes:
    """The image as a PNG file."""
    file = BytesIO()
    # Without its tags, or a reader might turn it a second time.
    as_image(as_array(image)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def file_column(originals: Sequence[np.ndarray] | np.ndarray) -> pa.Array:
    """Images, each C x H x W uint8, as the column `file`."""
    return pa.array([encode(as_image(pixels)) for pixels in originals], pa.large_binary())


def originals(rows: pa.Table) -> Iterator[np.ndarray]:
    """Each row's photo, C x H x W uint8."""
    return (as_array(Image.open(BytesIO(file), formats=["PNG"])) for file in rows[FILE].to_pylist())


def served_pixels(photos: Sequence[np.ndarray] | np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """The model's input for photos of any size, each C x H x W uint8, as one batch."""
    return np.stack([resize_and_crop(as_image(pixels), preprocessing) for pixels in photos])
