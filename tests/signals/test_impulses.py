import numpy as np
import pytest
import torch

from bater.signals.impulses import NAMES, impulse_norms


def naive(image):
    """The four residuals of one channel, pixel by pixel. Past the edge, the edge repeats."""
    height, width = image.shape

    def at(values, row, column):
        return values[min(max(row, 0), height - 1), min(max(column, 0), width - 1)]

    def lowest(row, column):
        return min(at(image, row + i, column + j) for i in (0, 1) for j in (0, 1))

    places = list(np.ndindex(image.shape))
    opened = np.reshape(
        [max(lowest(r - i, c - j) for i in (0, 1) for j in (0, 1)) for r, c in places], image.shape
    )
    for r, c in places:
        axes = max(at(image, r - 1, c), at(image, r + 1, c)), max(at(image, r, c - 1), at(image, r, c + 1))
        nearby = max(at(opened, r + i, c + j) for i in (-1, 0, 1) for j in (-1, 0, 1))
        yield image[r, c] - np.array([max(axes), min(axes), opened[r, c], nearby])


@pytest.mark.parametrize("shape", [(1, 7, 5), (3, 4, 6), (1, 1, 1)])
def test_the_norms_are_those_of_a_naive_loop(shape):
    images = torch.rand(2, *shape, generator=torch.Generator().manual_seed(0))
    found = dict(zip(NAMES, impulse_norms(images)[1].tolist(), strict=True))
    for tone, sign in {"light": 1, "dark": -1}.items():
        residuals = np.array([each for channel in images[1].numpy() for each in naive(sign * channel)]).clip(
            0
        )
        for what, values in zip(("peak", "ridge", "top_hat", "isolated"), residuals.T, strict=True):
            for order in (2, 4):
                assert found[f"{tone}_{what}_l{order}"] == pytest.approx(
                    np.linalg.norm(values, order), abs=0.011
                )


def test_a_flat_image_has_a_finite_gradient():
    images = torch.zeros(1, 1, 5, 5, requires_grad=True)
    assert torch.autograd.grad(impulse_norms(images).sum(), images)[0].isfinite().all()
