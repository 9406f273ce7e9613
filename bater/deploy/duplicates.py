"""Perceptual hashes that reveal runs of nearly equal images, which a query attack has to send.

As in Blacklight (Li et al., arXiv 2006.14042), each image gets a small salted hash. Here that is a SimHash
(Charikar, 2002) of a thumbnail's edges, not a set of exact hashes, so noise hardly changes it.
"""

import hashlib
from functools import partial

import numpy as np
from scipy.ndimage import uniform_filter

from bater.deploy.thumbnails import grey_thumbnails

# An image is a near duplicate if this many remembered ones are close to it. So one retry is none.
EARLIER_MATCHES = 2
# Grey images, such as digits, tend to be aligned, and distinct ones are far more alike than photos are.
COLOUR_DISTANCE, GREY_DISTANCE = 0.25, 0.1
_BITS = 512
_SIDE = 32
_NEIGHBOURHOOD = 5
# Edges stronger than this count alike, or one bright patch could take over the hash.
_FULL_CONTRAST = 8 / 255


class SimHash:
    """A salted 512-bit SimHash. The share of bits that differ estimates two images' angle, divided by pi."""

    def __init__(self, salt: bytes) -> None:
        stream = hashlib.shake_256(salt).digest(_SIDE**2 * _BITS // 8)
        bits = np.unpackbits(np.frombuffer(stream, np.uint8)).reshape(_SIDE**2, _BITS)
        self._directions = bits.astype(np.float32) * 2 - 1

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Return the hashes, N x 8 uint64, of N x C x H x W floats in [0, 1]."""
        grey = grey_thumbnails(images, _SIDE, _SIDE)
        local_mean = partial(uniform_filter, size=_NEIGHBOURHOOD, mode="constant", axes=(-2, -1))
        around = local_mean(grey) / local_mean(np.ones((_SIDE, _SIDE)))  # the padding does not count
        edges = np.tanh((grey - around) / _FULL_CONTRAST, dtype=np.float32).reshape(-1, _SIDE**2)
        return np.packbits(edges @ self._directions > 0, 1).view(np.uint64)


class RecentHashes:
    """A ring buffer of the last `capacity` hashes."""

    def __init__(self, capacity: int) -> None:
        self._words = np.zeros((_BITS // 64, capacity), np.uint64)
        self._seen = 0

    def add(self, bits: np.ndarray) -> float:
        """Store a hash, and return its distance to the EARLIER_MATCHES-th nearest earlier one.

        The distance is the share of bits that differ. It is infinite if there are too few earlier ones.
        """
        earlier = self._words[:, : self._seen]
        distances = np.bitwise_count(earlier ^ bits[:, None]).sum(0, np.uint16)
        self._words[:, self._seen % self._words.shape[1]] = bits
        self._seen += 1
        if len(distances) < EARLIER_MATCHES:
            return np.inf
        return int(np.partition(distances, EARLIER_MATCHES - 1)[EARLIER_MATCHES - 1]) / _BITS
