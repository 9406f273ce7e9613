"""A search for near copies among many images, such as a burst, a video's frames or a second encoding."""

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bater.core.seeds import step_rng
from bater.runtime.preprocess import as_image

SIDE = 12
# Edges stronger than this count alike, or a frame or a watermark could outweigh the picture.
_FULL_CONTRAST = 32
_REFERENCES, _NEAREST_SHARE, _LONGEST_BURST = 256, 0.05, 0.2
_ORDERS, _BITS, _BLOCK = 24, 24, 64


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return a C x H x W uint8 image in grey, at SIDE x SIDE."""
    return np.asarray(as_image(pixels).convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def join_near_copies(thumbnails: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Merge the groups that hold near copies of each other's images, and return each image's new group.

    The groups are numbered below the number of images. Each image is compared only with its neighbours in a
    few orders by SimHash (Charikar, 2002), so the time is O(N log N), and a distant pair may be missed.
    """
    rng, count = step_rng(0, "split/copies"), len(thumbnails)
    edges = np.concatenate([_edges(block) for block in _blocks(thumbnails)])
    references = unit_rows(edges[rng.permutation(count)[:_REFERENCES]])
    radii = np.concatenate([_radii(unit_rows(block) @ references.T) for block in _blocks(edges)])
    # The frames of a long pan also lie fairly near each other, which must not shrink their radii.
    least_cosines = 1 - radii.clip(np.quantile(radii, 0.25)) ** 2 / 2
    for _ in range(_ORDERS):
        planes = rng.standard_normal((edges.shape[1], _BITS), np.float32)
        codes = [(block @ planes > 0) @ (1 << np.arange(_BITS)) for block in _blocks(edges)]
        pairs = []
        for block in _blocks(np.argsort(np.concatenate(codes), kind="stable")):
            vectors, least, known = unit_rows(edges[block]), least_cosines[block], groups[block]
            near = (vectors @ vectors.T > np.maximum.outer(least, least)) & (known[:, None] < known)
            pairs.append(known[np.argwhere(near)])
        links = np.concatenate(pairs).T
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (count, count))
        groups = connected_components(graph, directed=False)[1][groups]
    return groups


def _radii(cosines: np.ndarray) -> np.ndarray:
    """Return how far a near copy may lie from each image, given its cosines with a sample of the others.

    Unrelated photos lie about 1.3 apart, which leaves room for a camera that moved. Aligned images, such as
    digits or those of a fixed camera, lie closer, and only a second encoding can be told from another image.
    """
    distances, count = np.sqrt(np.sort(2 - 2 * cosines).clip(0)), cosines.shape[1]
    # The image's own burst says nothing of how near unrelated images come.
    own = (distances < 0.5 * distances[:, [count // 2]]).sum(1).clip(max=int(_LONGEST_BURST * count))
    usual = distances[np.arange(len(distances)), own + int(_NEAREST_SHARE * count)]
    return np.maximum(0.08 * usual, 4.5 * (usual - 1.12)).clip(max=0.7)


def gradients(grey: np.ndarray) -> np.ndarray:
    """Return the differences between neighbouring pixels of N x H x W images, as one row an image."""
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _edges(thumbnails: np.ndarray) -> np.ndarray:
    return np.rint(127 * np.tanh(gradients(thumbnails.astype(np.float32)) / _FULL_CONTRAST)).astype(np.int8)


def unit_rows(integers: np.ndarray) -> np.ndarray:
    """Scale each row of whole numbers to length 1, as float32. A row of zeros stays zero."""
    vectors = integers.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)


def _blocks(values: np.ndarray) -> list[np.ndarray]:
    return np.split(values, range(_BLOCK, len(values), _BLOCK))
