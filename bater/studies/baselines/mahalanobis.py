"""The Mahalanobis detector (Lee, Lee, Lee and Shin, 2018)."""

from collections.abc import Iterator

import torch

from bater.signals.signal import Feature, References, Sample, Signal, Summary, for_layers
from bater.studies.baselines.embeddings import channel_means, spread_layers

# Added to the covariance's diagonal, as shares of its mean. The first is all but the authors' plain inverse.
RIDGES = (1e-6, 1e-3, 1e-1)


class RidgedGaussians:
    """A mean for each class and one shared covariance, on its own axes so that any ridge is a rescaling."""

    def __init__(self, by_class: list[torch.Tensor]) -> None:
        rows = [of_class.double() for of_class in by_class]
        centred = torch.cat([of_class - of_class.mean(0) for of_class in rows])
        variances, self.axes = torch.linalg.eigh(centred.T @ centred / len(centred))
        self.means = torch.stack([of_class.mean(0) for of_class in rows]) @ self.axes
        typical = float(variances.mean()) or 1.0
        self.scales = {ridge: (variances + ridge * typical).rsqrt() for ridge in RIDGES}

    def __call__(self, values: torch.Tensor) -> dict[float, torch.Tensor]:
        """Compute for each ridge the squared distances as N x classes."""
        points = values.double() @ self.axes
        return {
            ridge: torch.cdist(points * scale, self.means * scale).square().to(values.dtype)
            for ridge, scale in self.scales.items()
        }


class Mahalanobis(Signal):
    """Computes for each layer the least over classes c of (m - mean_c)' S^-1 (m - mean_c).

    Here m holds the means of the layer's channels.
    Tuned: a ridge on S, whether the predicted class stands in for the nearest, and whether the regression
    reads the distance or its logarithm. `mahalanobis_step` adds the paper's step towards the nearest class.
    """

    title = "mahalanobis"
    reads_passes = True
    default_layers = staticmethod(spread_layers)

    def summaries(self) -> dict[str, Summary]:
        return for_layers(self.layers, "means", channel_means)

    reference_summaries = summaries

    def fit(self, references: References) -> None:
        self.gaussians = {
            layer: RidgedGaussians(references.by_class(f"{layer}/means")) for layer in self.layers
        }

    def features(self, sample: Sample) -> Iterator[Feature]:
        predicted = sample.predicted[:, None]
        for layer, gaussians in self.gaussians.items():
            for ridge, squares in gaussians(sample.summaries[f"{layer}/means"]).items():
                to_class = {"nearest": squares.amin(1), "predicted": squares.gather(1, predicted)[:, 0]}
                for which, square in to_class.items():
                    yield Feature("mahalanobis", square, layer, f"{which},ridge={ridge:g}")
                    yield Feature("mahalanobis", square.log1p(), layer, f"{which},ridge={ridge:g},log")


SIGNAL = Mahalanobis
