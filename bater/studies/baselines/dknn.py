"""Deep k-nearest neighbours (Papernot and McDaniel, 2018)."""

from collections.abc import Iterator

import torch

from bater.signals.signal import Feature, References, Sample
from bater.studies.baselines.neighbours import NeighbourSignal, Votes, depths, straight_through

NEIGHBOURS = (75, 1, 3, 10, 25, 200)  # the authors' first, for when there is no attack to tune on


class DeepKnn(NeighbourSignal):
    """Computes the share of the k nearest references, by cosine and over the layers, whose label is not j.

    The paper's credibility is the conformal p-value of that share for the best j. It falls as the share
    rises, and the detector's calibration is that very step, so the share is returned, with no added ties.

    Tuned: k, whether j is the best or the predicted class, and which layers to combine. The
    neighbours are exact and not hashed, and the gradient is that of a smooth count.
    """

    title = "dknn"

    def fit(self, references: References) -> None:
        self.votes = {
            layer: Votes(references.summaries[f"{layer}/embedding"], references.labels, NEIGHBOURS)
            for layer in self.layers
        }

    def features(self, sample: Sample) -> Iterator[Feature]:
        by_layer = []
        for layer, votes in self.votes.items():
            distances = votes.space(sample.summaries[f"{layer}/embedding"])
            counts = votes.counts(distances)
            if distances.requires_grad:
                counts = straight_through(counts, votes.smooth_counts(distances))
            by_layer.append(counts)
        predicted = sample.predicted[:, None]
        for depth, kept in depths(len(by_layer)).items():
            for k, counts in zip(NEIGHBOURS, torch.stack(by_layer[kept]).sum(0), strict=True):
                agreeing = {"best": counts.amax(1), "predicted": counts.gather(1, predicted)[:, 0]}
                for which, count in agreeing.items():
                    others = 1 - count / counts.detach().sum(1)
                    yield Feature("dknn", others, option=f"{which},k={k},layers={depth}")


SIGNAL = DeepKnn
