"""The signal `channel_statistics`, with the Mahalanobis distance of Lee et al. (2018)."""

import math
from collections.abc import Iterator, Mapping

import torch

from bater.models.margins import margin
from bater.signals.batch import Batch
from bater.signals.signal import FLOOR, Feature, References, Sample, Signal, Summary, for_layers
from bater.signals.textures import LEAST_VARIANCE

# Of a wider layer, evenly spaced channels are kept: their covariance grows with the square of their number.
MOST_CHANNELS = 512
# The share of the covariance that is replaced by its diagonal. There can be fewer references than columns.
SHRINKAGE = 0.1
# As a share of the mean deviation. A column that never varies among the references would divide by zero.
LEAST_DEVIATION = 0.05


class ChannelStatistics(Signal):
    """Computes how far the means and deviations of each layer's channels are from those of the classes.

    BATer's distance forgets which channel gave which value, and on photos that matters. `own` is the log
    Mahalanobis distance to the predicted class, and `rival` is `own` less the same for the nearest other
    class. The prediction's margin and its logarithm are features too.
    """

    title = "channel statistics"
    layer_choice = "few"
    reads_passes = True

    @staticmethod
    def default_layers(candidates: Mapping[str, int]) -> list[str]:
        return list(candidates)

    def summaries(self) -> dict[str, Summary]:
        return for_layers(self.layers, "moments", moments)

    reference_summaries = summaries

    def fit(self, references: References) -> None:
        self.gaussians = {
            layer: ClassGaussians(references.by_class(f"{layer}/moments")) for layer in self.layers
        }

    def features(self, sample: Sample) -> Iterator[Feature]:
        predicted = sample.predicted[:, None]
        for layer, gaussians in self.gaussians.items():
            distances = (gaussians(sample.summaries[f"{layer}/moments"]) + FLOOR).log()
            own = distances.gather(1, predicted)[:, 0]
            yield Feature("own", own, layer)
            yield Feature("rival", own - distances.scatter(1, predicted, torch.inf).amin(1), layer)
        lead = margin(sample.log_probabilities)
        yield Feature("margin", lead, title="margin of the prediction")
        yield Feature("log_margin", (lead + FLOOR).log(), title="margin of the prediction")


def moments(batch: Batch, layer: str) -> torch.Tensor:
    """Compute each channel's mean, and then its deviation, over all passes and positions."""
    values = batch.by_channel(batch.passes, layer)
    channels = values.shape[-1]
    values = values.reshape(len(values), -1, channels)[..., :: math.ceil(channels / MOST_CHANNELS)]
    mean = values.mean(1, keepdim=True)
    return torch.cat([mean[:, 0], ((values - mean).square().mean(1) + LEAST_VARIANCE).sqrt()], 1)


class ClassGaussians:
    """A Gaussian for each class, with its own mean and one shrunk covariance that they share."""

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
        """Compute the Mahalanobis distance from each of N rows to each class's mean, as N x classes."""
        return torch.cdist(values.double() @ self.whitening, self.means).to(values.dtype)


SIGNAL = ChannelStatistics
