"""Kernels for the MMD. Each takes two sets of points, one a row, and gives the matrix of all pairs."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from bater.audit.posterior import as_columns
from bater.core.errors import InputError

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]


def gaussian_kernel(length: float | np.ndarray) -> Kernel:
    """It is characteristic: the MMD is 0 only between equal distributions.

    `length` is one number or one a coordinate. Take about the distance to the target: far beyond that,
    there is no gradient.
    """
    if not np.all(np.greater(length, 0)):
        raise InputError("A kernel's length must be positive.")
    return lambda left, right: np.exp(-cdist(left / length, right / length, "sqeuclidean") / 2)


def feature_kernel(features: Callable[[np.ndarray], np.ndarray]) -> Kernel:
    """The MMD is then the distance between the features' means, and is blind to any other difference."""
    return lambda left, right: as_columns(features(left)) @ as_columns(features(right)).T
