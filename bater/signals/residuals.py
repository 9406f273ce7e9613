"""The signal `residuals`, after the rich models of steganalysis (Fridrich and Kodovsky, 2012)."""

from collections.abc import Iterator
from itertools import combinations

import torch
from torch.nn.functional import avg_pool2d

from bater.signals.fine_detail import LEAST_ENERGY, FineDetail, opponent_colours

# Pixels down and across. Each also stands for its transpose.
_LAGS = ((0, 1), (1, 1), (0, 2), (1, 2), (2, 2), (0, 3), (0, 4))
_LEAST_SIDE = 8


class Residuals(FineDetail):
    """Computes how an image's high-pass residual correlates with nearby pixels', and between colours.

    The residual is scaled to unit energy locally, so its pattern counts and its strength does not. That tells
    a network's gradient from noise. It is taken at the full and at half the size.
    """

    title = "pattern of fine detail"
    key, prefix = "/residuals", "residual"

    def compute(self, images: torch.Tensor) -> torch.Tensor:
        return residual_correlations(images)


def residual_correlations(images: torch.Tensor) -> torch.Tensor:
    """Compute the features of `Residuals`, as a row for each image. A tiny image gets one zero."""
    images, found = opponent_colours(images), list[torch.Tensor]()
    for scale in (1, 2):
        if min(images.shape[2:]) >= scale * _LEAST_SIDE:
            found += _correlations(images if scale == 1 else avg_pool2d(images, scale))
    return torch.cat(found or [images.new_zeros(len(images), 1)], 1)


def _correlations(images: torch.Tensor) -> Iterator[torch.Tensor]:
    residual = images[..., 1:-1, 1:-1] - avg_pool2d(images, 3, 1)
    residual = residual * (avg_pool2d(residual.square(), 5, 1, 2) + LEAST_ENERGY).rsqrt()
    height, width = residual.shape[2:]
    for lag in _LAGS:
        yield sum(
            (residual[..., : height - i, : width - j] * residual[..., i:, j:]).mean((2, 3))
            for i, j in dict.fromkeys([lag, lag[::-1]])
        )  # type: ignore[misc]
    for first, second in combinations(residual.split(1, 1), 2):
        product = first * second
        yield from (product.mean((2, 3)), product.abs().mean((2, 3)))


SIGNAL = Residuals
