from itertools import product

import numpy as np
import pytest
import torch

from bater.training.objectives import augment


def naive(image, down, right, mirrored):
    _, height, width = image.shape
    moved = np.empty_like(image)
    for row, column in product(range(height), range(width)):
        moved[:, row, column] = image[
            :, np.clip(row - down, 0, height - 1), np.clip(column - right, 0, width - 1)
        ]
    return moved[:, :, ::-1] if mirrored else moved


@pytest.mark.parametrize(("shift", "flip"), [(0, False), (0, True), (2, False), (1, True)])
def test_each_image_gets_one_of_the_naive_moves_and_all_moves_are_about_equally_likely(shift, flip):
    steps = range(-shift, shift + 1)
    moves = list(product(steps, steps, [False, True] if flip else [False]))
    pair = torch.rand(2, 3, 4, 5)
    known = [{naive(image.numpy(), *move).tobytes(): i for i, move in enumerate(moves)} for image in pair]
    augmented = augment(pair.repeat(50 * len(moves), 1, 1, 1), shift, flip)
    made = [known[row % 2][image.numpy().tobytes()] for row, image in enumerate(augmented)]
    assert np.bincount(made).tolist() == pytest.approx([100] * len(moves), abs=40)
