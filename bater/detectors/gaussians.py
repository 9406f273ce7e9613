"""Mahalanobis distances to each class (Lee et al., 2018)."""

import torch

# The share of the covariance that is replaced by its diagonal. There can be fewer references than columns.
SHRINKAGE = 0.1
# As a share of the mean deviation. A column that never varies among the references would divide by zero.
LEAST_DEVIATION = 0.05


class ClassGaussians:
    """A mean for each class, and one shrunk covariance that they share."""

    def __init__(self, by_class: list[torch.Tensor]) -> None:
        rows = [of_class.double() for of_class in by_class]
        means = torch.stack([of_class.mean(0) for of_class in rows])
        centred = torch.cat([of_class - mean for of_class, mean in zip(rows, means, strict=True)])
        covariance = centred.T @ centred / len(centred)
        deviations = covariance.diagonal().sqrt()
        floor = max(LEAST_DEVIATION * float(deviations.mean()), 1e-6)
        shrunk = (1 - SHRINKAGE) * covariance + torch.diag(SHRINKAGE * deviations.square() + floor**2)
        identity = torch.eye(len(shrunk), dtype=shrunk.dtype, device=shrunk.device)
        self.whitening = torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk), identity, upper=False).T
        self.means = means @ self.whitening

    def __call__(self, values: torch.Tensor) -> torch.Tensor:
        """The Mahalanobis distance from each of N rows to each class's mean, as N x classes."""
        return torch.cdist(values.double() @ self.whitening, self.means).to(values.dtype)
