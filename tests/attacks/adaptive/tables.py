import numpy as np
import pyarrow as pa

from bater.data.store import ImageInfo, ImageTable, pixel_column, write_images
from tests.detectors.tiny import CLASSES, SHAPE


def tiny_table(path, pixels, labels, sides):
    """Clean images for the tiny detectors. An image's source is its place."""
    columns = {"source": np.arange(len(pixels)), "side": sides, "label": labels}
    write_images(
        path, [pa.table({**columns, "pixels": pixel_column(pixels)})], ImageInfo("tiny", CLASSES, SHAPE)
    )
    return ImageTable(path)
