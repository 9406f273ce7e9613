"""The images before preprocessing, which an image table keeps as PNG files in its column `file`."""

from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np
import pyarrow as pa
from PIL import Image

from bater.data.store import FILE, ImageInfo, pixel_column
from bater.runtime.preprocess import as_array, as_image, resize_and_crop
from bater.settings.served import Preprocessing


def encode(image: Image.Image) -> bytes:
    """Return the bytes of the image as a PNG file."""
    file = BytesIO()
    # Without its tags, or a reader might turn it a second time.
    as_image(as_array(image)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def file_column(originals: Sequence[np.ndarray] | np.ndarray) -> pa.Array:
    """Encode images, each C x H x W uint8, as PNG files for the column `file`."""
    return pa.array([encode(as_image(pixels)) for pixels in originals], pa.large_binary())


def originals(rows: pa.Table) -> Iterator[np.ndarray]:
    """Yield each row's photo from the column `file`, as C x H x W uint8."""
    return (as_array(Image.open(BytesIO(file), formats=["PNG"])) for file in rows[FILE].to_pylist())


def preprocess_photos(photos: Sequence[np.ndarray] | np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """Resize and crop photos of any size, each C x H x W uint8, into one batch of the model's inputs."""
    return np.stack([resize_and_crop(as_image(pixels), preprocessing) for pixels in photos])


def original_images(rows: pa.Table, info: ImageInfo) -> Iterator[np.ndarray]:
    """Yield each row's image before preprocessing, C x H x W. With no preprocessing, that is its `pixels`."""
    return originals(rows) if info.sizes_vary else iter(info.pixels(rows))


def network_inputs(images: Sequence[np.ndarray] | np.ndarray, info: ImageInfo) -> np.ndarray:
    """Preprocess original images of any size into one batch for the network."""
    if info.preprocessing is not None:
        return preprocess_photos(images, info.preprocessing)
    size = info.shape[:0:-1]
    return np.stack(
        [each if each.shape == info.shape else as_array(as_image(each).resize(size)) for each in images]
    )


def image_columns(images: np.ndarray, info: ImageInfo) -> dict[str, pa.Array]:
    """Return the columns that store original images: `pixels`, and `file` if preprocessing changes them."""
    files = {FILE: file_column(images)} if info.sizes_vary else {}
    return files | {"pixels": pixel_column(network_inputs(images, info))}
