"""BATer's distances without grouping the images by class, which a traced graph cannot do."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from bater.features.distances import DistanceToClass
from bater.features.quantiles import sort_rows
from bater.settings import FeatureSettings


class WassersteinToOwnClass:
    """The Wasserstein distance from each sorted sample to the references of its own class, and no others."""

    def __init__(self, by_class: Sequence[torch.Tensor], reduce: str) -> None:
        if reduce == "pooled":
            # The distance to R pooled references is the mean of those to every R-th of their sorted values.
            by_class = [sort_rows(each.reshape(1, -1)).view(-1, len(each)).T for each in by_class]
        most = max(map(len, by_class))
        # A small class is filled up with copies, which change no minimum and get no weight in a mean.
        filled = torch.stack([each[torch.arange(most) % len(each)] for each in by_class])
        self.references = filled.mT.contiguous()  # classes x values x references, which sums fastest
        shares = [torch.full((len(each),), 1 / len(each)) for each in by_class]
        self.shares = None if reduce == "min" else pad_sequence(shares, batch_first=True)

    def __call__(self, samples: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        gaps = (self.references.index_select(0, labels) - samples[..., None]).abs()
        to_each = gaps.sum(1) / samples.shape[1]
        if self.shares is not None:
            return (to_each * self.shares.index_select(0, labels)).sum(1)
        return to_each.amin(1)


class KlToOwnClass:
    """The library's divergence from every class, of which each sample's own is kept."""

    def __init__(self, by_class: Sequence[torch.Tensor], reduce: str) -> None:
        self.to_class = [DistanceToClass(each, "kl", reduce) for each in by_class]

    def __call__(self, samples: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.stack([each(samples) for each in self.to_class], 1).gather(1, labels[:, None])[:, 0]


ToOwnClass = WassersteinToOwnClass | KlToOwnClass


def to_own_class(by_class: Sequence[torch.Tensor], settings: FeatureSettings) -> ToOwnClass:
    """A function from N sorted samples and their N classes to their N distances."""
    return (KlToOwnClass if settings.distance == "kl" else WassersteinToOwnClass)(by_class, settings.reduce)
