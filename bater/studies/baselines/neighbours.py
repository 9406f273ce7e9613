"""Searching for an image's nearest references, as most of the baselines do."""

from collections.abc import Sequence

import torch
from torch import nn

from bater.signals.signal import Signal, Summary, for_layers
from bater.studies.baselines.embeddings import embedding, spread_layers

# In units of the references' spread. Below it a distance is mostly rounding, and its logarithm unbounded.
LEAST_DISTANCE = 5e-3


class NeighbourSignal(Signal):
    """A signal that compares the embeddings of images and references, in layers from all depths."""

    reads_passes = True
    default_layers = staticmethod(spread_layers)

    def summaries(self) -> dict[str, Summary]:
        return for_layers(self.layers, "embedding", embedding)

    def reference_summaries(self) -> dict[str, Summary]:
        return self.summaries()


class Space:
    """Computes Euclidean distances to the references, in units of their RMS distance from their mean.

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
        """Compute the distance from each of N rows to each reference in `among`, as N x references."""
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
        """Count the classes of the k nearest, as ks x N x classes, from distances, N x references."""
        labels = self.labels[distances.topk(max(self.ks), largest=False).indices]
        none = self.members.new_zeros(len(labels), self.members.shape[1])
        ones = torch.ones_like(labels).float()
        return torch.stack([none.scatter_add(1, labels[:, :k], ones[:, :k]) for k in self.ks])

    def smooth_counts(self, distances: torch.Tensor) -> torch.Tensor:
        """Count as `counts` does, but let a vote fade past the k-th distance, so there is a gradient."""
        nearest = distances.detach().topk(max(self.ks) + 1, largest=False).values
        counts = []
        for k in self.ks:
            width = nearest[:, : k + 1].std(1, keepdim=True) + LEAST_DISTANCE
            votes = nn.functional.logsigmoid((nearest[:, k, None] - distances) / width).softmax(1)
            counts.append(k * votes @ self.members)
        return torch.stack(counts)


def straight_through(exact: torch.Tensor, smooth: torch.Tensor) -> torch.Tensor:
    """Return a tensor with the value of `exact` and the gradient of `smooth`."""
    return exact.detach() + (smooth - smooth.detach())


def depths(layers: int) -> dict[str, slice]:
    """Return named ranges of layers, for cross-validation to choose among.

    Early layers may say little of the class, and late ones are those that an attack fools.
    """
    half = layers // 2
    return {
        "all": slice(None),
        "early": slice(layers - half),
        "not_last": slice(layers - layers // 4),
        "late": slice(half, None),
    }
