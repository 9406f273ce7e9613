"""Neighbourhood preserving projection (He et al., 2005), with the dimension that JTLA's authors choose."""

import math

import numpy as np
import torch
from torch import nn

# The share of the variance that the PCA before the projection keeps.
KEPT_VARIANCE = 0.995
# Added to a neighbourhood's Gram matrix, as a share of its trace.
RIDGE = 1e-3
_DIMENSIONS_TRIED, _KS_TRIED, _MOST_QUERIES = 20, 10, 2000
_ROWS_AT_ONCE = 1024


def neighbourhood_size(count: int) -> int:
    """Return JTLA's number of neighbours among `count` points."""
    return min(math.ceil(count**0.4), count - 1)


def fit_npp(centred: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Compute the axes, D x d, on which each of N centred rows is best rebuilt from its neighbours.

    d lies between the rows' intrinsic dimension and ten times that, where their neighbours predict their
    `labels` best. The rows must not all be equal.
    """
    basis, squares = principal_components(centred)
    points = basis * squares.sqrt()
    gram = points @ points.T
    least = min(intrinsic_dimension(gram), len(squares))
    residuals = basis - rebuilt_from_neighbours(basis, gram)
    # The basis is orthonormal, so the generalised eigenproblem of the paper is an ordinary one.
    rotation = torch.linalg.eigh(residuals.T @ residuals).eigenvectors[:, : 10 * least]
    rotation = rotation[:, : best_dimension(basis @ rotation, labels, least)]
    return centred.T @ (basis @ (rotation / squares[:, None])) * math.sqrt(len(centred))


def principal_components(centred: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Compute the left singular vectors that hold KEPT_VARIANCE, N x P, and their squared singular values."""
    wide = centred.shape[1] > len(centred)
    squares, vectors = torch.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    squares, vectors = squares.flip(0).clamp_min(0), vectors.flip(1)
    count = int((squares.cumsum(0) < KEPT_VARIANCE * squares.sum()).sum()) + 1
    squares, vectors = squares[:count], vectors[:, :count]
    return (vectors if wide else centred @ vectors / squares.sqrt()), squares


def intrinsic_dimension(gram: torch.Tensor) -> int:
    """Compute the points' median maximum-likelihood local dimension, rounded up, from inner products."""
    k, norms, estimates = neighbourhood_size(len(gram)), gram.diagonal(), []
    for rows in _blocks(gram):
        squares = _without_own(norms[rows, None] + norms - 2 * gram[rows], rows)
        logs = squares.topk(k, largest=False).values.clamp_min(1e-30).log() / 2
        estimates.append((k - 1) / (logs[:, -1:] - logs).sum(1))
    # Among copies of one point the estimate is undefined or infinite.
    return max(1, math.ceil(torch.cat(estimates).nan_to_num(1.0, len(gram)).median()))


def rebuilt_from_neighbours(values: torch.Tensor, gram: torch.Tensor) -> torch.Tensor:
    """Rebuild each row of `values` as a weighted sum of its neighbours' rows, as in locally linear embedding.

    The neighbours, by cosine, and the weights, which sum to 1, come from the inner products in `gram`.
    """
    k, norms, rebuilt = neighbourhood_size(len(gram)), gram.diagonal(), []
    for rows in _blocks(gram):
        unlike = _without_own(-gram[rows] / norms.sqrt().clamp_min(1e-30), rows)
        near = unlike.topk(k, largest=False).indices
        towards = gram[rows[:, None], near].double()
        local = gram[near[:, :, None], near[:, None]] - towards[:, None] - towards[:, :, None]
        local += norms[rows, None, None]
        diagonal = local.diagonal(dim1=1, dim2=2)
        # The least ridge covers the rounding of the inner products, where the neighbours are copies.
        diagonal += RIDGE * diagonal.sum(1, keepdim=True).maximum(RIDGE * k * norms.mean())
        weights = torch.linalg.solve(local, torch.ones_like(towards))
        weights = (weights / weights.sum(1, keepdim=True)).to(values.dtype)
        rebuilt.append(nn.functional.embedding_bag(near, values, mode="sum", per_sample_weights=weights))
    return torch.cat(rebuilt)


def best_dimension(points: torch.Tensor, labels: torch.Tensor, least: int) -> int:
    """Return how many leading columns, `least` or more, give the best leave-one-out k-NN accuracy."""
    most_k, members = neighbourhood_size(len(points)), nn.functional.one_hot(labels.long())
    ks = np.unique(np.linspace(1, most_k, _KS_TRIED).astype(int))
    rows = torch.arange(min(len(points), _MOST_QUERIES), device=points.device)

    def hits(dimension: int) -> int:
        units = nn.functional.normalize(points[:, :dimension])
        near = _without_own(-units[rows] @ units.T, rows).topk(most_k, largest=False).indices
        return max(int((members[near[:, :k]].sum(1).argmax(1) == labels[rows]).sum()) for k in ks)

    tried = np.unique(np.linspace(least, points.shape[1], _DIMENSIONS_TRIED).astype(int))
    return max(tried.tolist(), key=hits)


def _blocks(gram: torch.Tensor) -> tuple[torch.Tensor, ...]:
    return torch.arange(len(gram), device=gram.device).split(_ROWS_AT_ONCE)


def _without_own(distances: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return distances.scatter_(1, rows[:, None], torch.inf)
