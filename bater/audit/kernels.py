"""Kernels for the MMD. Each maps two sets of points, N x K and M x K, to their N x M Gram matrix."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from bater.audit.posterior import as_columns
from bater.core.errors import InputError

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]


def gaussian_kernel(length: float | np.ndarray) -> Kernel:
    """Build the Gaussian kernel exp(-|(x - y) / length|^2 / 2), for `MMD`.

    The kernel is characteristic: the MMD is 0 only between equal distributions.

    Args:
        length: The length scale: one number, or one for each of the K coordinates. Choose about the distance
            from the posterior to the target, since the gradient vanishes over much longer distances.

    Returns:
        A function from points of shapes (N, K) and (M, K) to their Gram matrix, of shape (N, M).

    Raises:
        InputError: A length is not positive.
    """
    if not np.all(np.greater(length, 0)):
        raise InputError("A kernel's length must be positive.")
    return lambda left, right: np.exp(-cdist(left / length, right / length, "sqeuclidean") / 2)


def feature_kernel(features: Callable[[np.ndarray], np.ndarray]) -> Kernel:
    """Build the kernel features(x) . features(y), for `MMD`.

    The MMD is then the distance between the features' means, and is blind to any other difference.

    Args:
        features: A function from points of shape (N, K) to their features, of shape (N,) or (N, F).

    Returns:
        A function from points of shapes (N, K) and (M, K) to their Gram matrix, of shape (N, M).
    """
    return lambda left, right: as_columns(features(left)) @ as_columns(features(right)).T
