"""Local intrinsic dimensionality (Ma and others, 2018)."""

from collections.abc import Iterator

import torch

from bater.signals.signal import Feature, References, Sample
from bater.studies.baselines.neighbours import NeighbourSignal, Space

# The values of k to try with each size of batch. The first row is the authors'.
NEIGHBOURS = {100: (20, 10, *range(30, 100, 10)), 1000: (10, 20, 50, 90), 4000: (10, 20, 50, 90)}
# Neighbours that are all equally far would give an infinite dimension.
MOST_DIMENSIONS = 1000


class Lid(NeighbourSignal):
    """Computes for each layer -k / sum of log(r_i / r_k), over the k least distances r to some references.

    The size of that batch and k are tuned. Unlike in the paper, the batch is of fixed training images,
    so it never holds the image's own source, and a layer is pooled to a bounded size.
    """

    title = "lid"

    def fit(self, references: References) -> None:
        self.spaces = {layer: Space(references.summaries[f"{layer}/embedding"]) for layer in self.layers}
        by_class = references.labels.argsort(stable=True)
        self.batches = {}
        for size in NEIGHBOURS:  # evenly spaced, so that each class has its share
            count = min(size, len(by_class))
            places = torch.arange(count, device=by_class.device) * len(by_class) // count
            self.batches[size] = by_class[places]

    def features(self, sample: Sample) -> Iterator[Feature]:
        for layer, space in self.spaces.items():
            distances = space(sample.summaries[f"{layer}/embedding"])
            for size, batch in self.batches.items():
                most = min(max(NEIGHBOURS[size]), len(batch))
                logs = distances[:, batch].topk(most, largest=False).values.log()
                for k in NEIGHBOURS[size]:
                    growth = logs[:, min(k, most) - 1] - logs[:, :k].mean(1)
                    dimension = 1 / growth.clamp_min(1 / MOST_DIMENSIONS)
                    yield Feature("lid", dimension, layer, f"k={k},batch={size}")


SIGNAL = Lid
