"""NPP against the textbook computation, and on data whose answers are known."""

import math

import numpy as np
import pytest
import torch
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from bater.studies.baselines.embeddings import block_outputs
from bater.studies.baselines.npp import KEPT_VARIANCE, RIDGE, best_dimension, fit_npp, intrinsic_dimension


def textbook_embedding(rows):
    """The rows on all the axes of the generalised eigenproblem X'MX a = l X'X a, least l first."""
    points = PCA(KEPT_VARIANCE, svd_solver="full").fit_transform(rows)
    k, misfit = math.ceil(len(rows) ** 0.4), np.eye(len(rows))
    for row, near in enumerate(cdist(points, points, "cosine").argsort(1)[:, 1 : k + 1]):
        local = (points[near] - points[row]) @ (points[near] - points[row]).T
        weights = np.linalg.solve(local + RIDGE * np.trace(local) * np.eye(k), np.ones(k))
        misfit[row, near] = -weights / weights.sum()
    return points @ eigh(points.T @ misfit.T @ misfit @ points, points.T @ points)[1]


@pytest.mark.parametrize(("count", "width"), [(1100, 30), (60, 90)], ids=["tall", "wide"])
def test_the_axes_are_those_of_the_generalised_eigenproblem(count, width):
    rng, labels = np.random.default_rng(0), np.arange(count) % 3
    rows = (rng.normal(size=(count, width)) + 2 * np.eye(width)[labels]) * 0.9 ** np.arange(width)
    centred = torch.tensor(rows - rows.mean(0))
    found = (centred @ fit_npp(centred, torch.tensor(labels))).numpy()
    expected = textbook_embedding(rows)[:, : found.shape[1]] * math.sqrt(count)
    assert 1 < found.shape[1] < width
    np.testing.assert_allclose(found * np.sign(found[0] * expected[0]), expected, atol=1e-5)


def test_a_sphere_has_its_own_dimension_in_a_wider_space():
    rng = np.random.default_rng(0)
    sphere = torch.nn.functional.normalize(torch.tensor(rng.normal(size=(1500, 6))))
    points = sphere @ torch.tensor(np.linalg.qr(rng.normal(size=(40, 6)))[0].T)
    assert intrinsic_dimension(points @ points.T) in (5, 6)  # it is rounded up


def test_the_dimension_takes_in_the_column_that_holds_the_class_and_no_noise_after_it():
    points, labels = torch.tensor(np.random.default_rng(0).normal(size=(300, 12))), torch.arange(300) % 2
    points[:, 4], points[:, 5:] = 6 * labels - 3, 30 * points[:, 5:]
    assert best_dimension(points, labels, 2) == 5


def test_copies_of_two_points_get_a_finite_axis_that_parts_them():
    labels = torch.arange(40) % 2
    centred = (labels[:, None] - 0.5) * torch.arange(30.0)
    found = centred @ fit_npp(centred, labels)
    torch.testing.assert_close(found * found[1], 2.0 * labels[:, None] - 1)


def test_a_block_ends_with_the_last_layer_of_its_size():
    sizes = {"conv1": 80, "relu1": 80, "pool1": 20, "conv2": 40, "pool2": 10, "conv3": 20, "logits": 3}
    assert block_outputs(sizes) == ["relu1", "conv2", "pool2", "conv3", "logits"]
