"""Shared code of the methods that search for an image's nearest references."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from bater.detectors.method import Method
from bater.features.embedding import Embedding, spread_layers
from bater.features.sampler import References, Sample
from bater.features.summaries import Probe, Summary
from bater.settings import SampleSettings

# In units of the references' spread. Below it a distance is mostly rounding, and its logarithm unbounded.
LEAST_DISTANCE = 5e-3


class NeighbourMethod(Method):
    """A method that reads the embeddings of layers from all depths of the network."""

    @staticmethod
    def wanted_layers(candidates: Mapping[str, int]) -> list[str]:
        return spread_layers(list(candidates))

    @staticmethod
    def summaries(layers: Sequence[str], settings: SampleSettings) -> list[Summary | Probe]:
        return [Embedding(layer) for layer in layers]


def embedding(source: References | Sample, layer: str) -> torch.Tensor:
    """The stored Embedding of one layer, with one row for each image."""
    return source.summaries[Embedding(layer).column]


class Space:
    """Euclidean distances to the references, in units of their root mean square distance from their mean.

    With `cosine`, only the direction from that mean counts.
    """

    def __init__(self, references: torch.Tensor, cosine: bool = False) -> None:
        self.cosine = cosine
        self.centre = references.mean(0)
        self.spread = float((references - self.centre).square().sum(1).mean().sqrt()) or 1.0
        self.points = self._place(references)
        self.squares = self.points.square().sum(1)

    def _place(self, values: torch.Tensor) -> torch.Tensor:
        points = (values - self.centre) / self.spread
        return nn.functional.normalize(points, eps=LEAST_DISTANCE) if self.cosine else points

    def __call__(self, values: torch.Tensor, among: torch.Tensor | slice = slice(None)) -> torch.Tensor:
        """The distance from each of N rows to each reference that `among` selects, as N x references."""
        points = self._place(values)
        squares = torch.addmm(self.squares[among], points, self.points[among].T, alpha=-2)
        return (squares + points.square().sum(1, keepdim=True)).clamp_min(LEAST_DISTANCE**2).sqrt()


class Votes:
    """Counts the classes of an image's k nearest references by cosine, for several k at once."""

    def __init__(self, references: torch.Tensor, labels: torch.Tensor, ks: Sequence[int]) -> None:
        self.space = Space(references, cosine=True)
        self.labels = labels.long()
        self.members = nn.functional.one_hot(self.labels).float()
        self.ks = [min(k, len(labels) - 1) for k in ks]  # a reference may have to leave itself out

    def counts(self, distances: torch.Tensor) -> torch.Tensor:
        """The class counts of the k nearest, as ks x N x classes, from distances that are N x references."""
        labels = self.labels[distances.topk(max(self.ks), largest=False).indices]
        none, ones = (
            self.members.new_zeros(len(labels), self.members.shape[1]),
            torch.ones_like(labels).float(),
        )
        return torch.stack([none.scatter_add(1, labels[:, :k], ones[:, :k]) for k in self.ks])

    def smooth_counts(self, distances: torch.Tensor) -> torch.Tensor:
        """Like `counts`, but a reference's vote fades past the k-th distance, so there is a gradient."""
        nearest = distances.detach().topk(max(self.ks) + 1, largest=False).values
        counts = []
        for k in self.ks:
            width = nearest[:, : k + 1].std(1, keepdim=True) + LEAST_DISTANCE
            votes = nn.functional.logsigmoid((nearest[:, k, None] - distances) / width).softmax(1)
            counts.append(k * votes @ self.members)
        return torch.stack(counts)


def straight_through(exact: torch.Tensor, smooth: torch.Tensor) -> torch.Tensor:
    """A tensor with the value of `exact` and the gradient of `smooth`."""
    return exact.detach() + (smooth - smooth.detach())


def depths(layers: int) -> dict[str, slice]:
    """Named ranges of layers, for cross-validation to choose among.

    Early layers may say little of the class, and late ones are those that an attack fools.
    """
    half = layers // 2
    return {
        "all": slice(None),
        "early": slice(layers - half),
        "not_last": slice(layers - layers // 4),
        "late": slice(half, None),
    }
