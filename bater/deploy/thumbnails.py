"""Grey thumbnails, from which the monitor and `bater evaluate` compute their perceptual hashes."""

import numpy as np


def grey_thumbnails(images: np.ndarray, height: int, width: int) -> np.ndarray:
    """Shrink N x C x H x W floats to grey N x height x width, by adaptive average pooling."""
    return _pooling(images.shape[2], height) @ images.mean(1) @ _pooling(images.shape[3], width).T


def _pooling(size: int, cells: int) -> np.ndarray:
    """Return the cells x size matrix that averages the pixels which each cell overlaps."""
    edges, pixels = np.arange(cells + 1)[:, None] * size / cells, np.arange(size)
    overlaps = (pixels + 1 > edges[:-1]) & (pixels < edges[1:])
    return overlaps / overlaps.sum(1, keepdims=True)
