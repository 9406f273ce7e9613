"""The trust score (Jiang, Kim, Guan and Gupta, 2018)."""

from collections.abc import Iterator

import torch
from torch.nn.utils.rnn import pad_sequence

from bater.signals.signal import Feature, References, Sample
from bater.studies.baselines.neighbours import NeighbourSignal, Space

NEIGHBOURS = (2, 1, 5, 10, 20)
# The share of each class to drop, where it is sparsest.
ALPHAS = (0.0, 0.0625, 0.25)
DENSITY_NEIGHBOURS = 10


class DenseClasses:
    """The references of each class that remain once its sparsest share is dropped, for each of ALPHAS."""

    def __init__(self, values: torch.Tensor, labels: torch.Tensor) -> None:
        self.space = Space(values)
        densest_first = []
        for label in range(int(labels.max()) + 1):
            members = (labels == label).nonzero()[:, 0]
            # The first neighbour is the reference itself.
            radii = self.space(values[members], members).kthvalue(min(DENSITY_NEIGHBOURS + 1, len(members)))
            densest_first.append(members[radii.values.argsort(stable=True)])
        self.members = pad_sequence(densest_first, batch_first=True)
        sizes = labels.bincount()[:, None]
        self.sizes = {alpha: sizes - (alpha * sizes).long() for alpha in ALPHAS}

    def __call__(self, values: torch.Tensor) -> dict[str, torch.Tensor]:
        """Compute for each k and alpha the distance to each class's k-th nearest reference, N x classes.

        A class with fewer than k references gives its farthest.
        """
        distances = self.space(values)[:, self.members]
        ranks = torch.arange(distances.shape[2], device=distances.device)
        found = {}
        for alpha, sizes in self.sizes.items():
            kept = distances.masked_fill(ranks >= sizes, torch.inf)
            nearest = kept.topk(min(max(NEIGHBOURS), len(ranks)), largest=False).values
            for k in NEIGHBOURS:
                kth = sizes.clamp_max(k)[None] - 1
                found[f"k={k},alpha={alpha:g}"] = nearest.take_along_dim(kth, 2)[..., 0]
        return found


class Trust(NeighbourSignal):
    """Computes log(distance to the predicted class / distance to the nearest other class), in one layer.

    The distance to a class is that to its k-th nearest reference, once the share alpha of them with the
    farthest 10th neighbour is dropped. The layer, k and alpha are tuned. This is the logarithm of the
    paper's ratio, negated so that higher is more suspect. A layer is pooled, not reduced by PCA.
    """

    title = "distrust"
    layer_choice = "one"

    def fit(self, references: References) -> None:
        self.classes = {
            layer: DenseClasses(references.summaries[f"{layer}/embedding"], references.labels)
            for layer in self.layers
        }

    def features(self, sample: Sample) -> Iterator[Feature]:
        predicted = sample.predicted[:, None]
        for layer, classes in self.classes.items():
            for option, distances in classes(sample.summaries[f"{layer}/embedding"]).items():
                rival = distances.scatter(1, predicted, torch.inf).amin(1)
                yield Feature("distrust", (distances.gather(1, predicted)[:, 0] / rival).log(), layer, option)


SIGNAL = Trust
